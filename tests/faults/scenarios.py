"""What is loaded, and how: a scenario is one pipeline, which the campaign runs for several rounds."""

from dataclasses import dataclass, replace

MODES = ["append", "merge", "history", "overwrite"]
WATERMARK_START = "2024-01-01"
# A first load in slices has two, which meet at noon of the shop's first day.
SLICED_START, SECOND_SLICE, _SLICE = "2014-03-04T12:00:00Z", "2024-03-01T12:00:00Z", "87600h"


@dataclass(frozen=True)
class Scenario:
    destination: str
    mode: str | None
    """None for one named file."""
    window: str | None = None
    """None, "interval", "watermark" or "sync"."""
    deleted: str | None = None
    """How `merge` and `history` learn of a deletion: "absent" or "tombstone"."""
    marks_deleted: bool = False
    child_tables: bool = False
    children: str | None = None
    """None, "inline" for one task, or "fan-out" for a task per step."""
    job: str | None = None
    """Whether the orders come from an export job, whose creation is "idempotent" or may be sent only "once"."""
    runner: str = "task"
    """A "task" can be resumed and rescheduled, a "script" only resumed, and a "bare script" has no run id."""
    drifts: bool = False
    is_sliced: bool = False
    """Whether the first load commits two slices, between which an order is deleted."""
    is_migration: bool = False
    """Whether the tables start as the first release wrote them."""

    def __str__(self):
        return ", ".join(name if value is True else f"{name}={value}" for name, value in vars(self).items() if value)

    @property
    def commits(self):
        """The tables that are committed together."""
        own = ["orders", "orders__tags"] if self.child_tables else ["orders"]
        return {None: [own], "inline": [[*own, "lines"]], "fan-out": [own, ["lines"]]}[self.children]

    @property
    def tables(self):
        return [table for tables in self.commits for table in tables]

    @property
    def endpoint(self):
        orders = {"name": "orders", "path": "orders", "records": "$.data", "key": "id"}
        orders["paginate"] = {"type": "cursor", "next": "$.next", "param": "after"}
        orders["child_tables"] = ["tags"] if self.child_tables else []
        if self.window:
            orders["window"] = _WINDOWS[self.window]
        if self.is_sliced:
            orders["window"] = {**orders["window"], "start": SLICED_START, "step": _SLICE}
        if self.window in ("interval", "watermark"):
            orders["params"] = {"from": "{window.start}", "to": "{window.end}"}
        if self.deleted:
            orders["deleted"] = "absent" if self.deleted == "absent" else {"path": "$.deleted", "equals": True}
        if self.marks_deleted:
            orders["on_delete"] = "mark"
        if self.job:
            orders |= {"path": "exports/{job.id}/rows", "job": self._export(orders.pop("params", {}))}
        lines = {"name": "lines", "path": "orders/{parent.id}/lines", "key": "line", "parent": orders}
        return lines if self.children else orders

    def _export(self, params):
        create = {"method": "POST", "path": "exports", "params": params, "keep": {"id": "$.id"}}
        poll = {"path": "exports/{job.id}", "status": "$.state", "done": ["done"]}
        # A task is rescheduled for so long a wait, where a script would sleep.
        every = "2m" if self.runner == "task" else 0.002
        return {"steps": [{**create, "idempotent": self.job == "idempotent"}, poll], "every": every}


_WINDOWS = {
    "interval": {"type": "interval", "lookback": "1d"},
    "watermark": {"type": "watermark", "column": "updated", "start": WATERMARK_START, "lookback": "30m"},
    "sync": {"type": "sync", "next": "$.sync", "param": "since"},
}


def draw(destination, mode, random):
    window = random.choice([None, "interval", "watermark", "sync"]) if mode not in ("overwrite", None) else None
    children = random.choice([*5 * [None], "inline", "inline", "fan-out"]) if mode else None
    job = random.choice([None, None, None, None, "idempotent", "once"]) if window != "sync" else None
    deleted = None
    if mode in ("merge", "history"):
        deleted = "tombstone" if window == "sync" else random.choice(["absent", "tombstone"])
    # Without its run id, such a retry would be another load, or would know nothing of the job.
    needs_run_id = (mode == "append" and not window) or job == "once"
    runners = ["task", "task", "script"] if needs_run_id else ["task", "task", "script", "bare script"]
    return Scenario(
        destination,
        mode,
        window,
        deleted,
        marks_deleted=mode == "merge" and random.random() < 0.3,
        child_tables=bool(mode) and random.random() < 0.5,
        children=children,
        job=job,
        runner="task" if children == "fan-out" else random.choice(runners),
        drifts=random.random() < 0.7,
    )


def sliced_group(destination, random):
    """A parent goes before its child has a table. Too much has to come together for `draw` to be relied on."""
    drawn = draw(destination, random.choice(["merge", "history"]), random)
    fixed = {"window": "watermark", "deleted": "tombstone", "children": "fan-out", "job": None, "runner": "task"}
    return replace(drawn, **fixed, is_sliced=True)


def migrations(destination):
    """Those for which there is a sample: the first release had no `history`, and no `merge` on files."""
    modes = ["append"] if destination in ("files", "s3") else ["append", "merge"]
    kinds = [("overwrite", None), *((mode, window) for mode in modes for window in (None, "interval", "watermark"))]
    shared = {"child_tables": True, "children": "inline", "drifts": True, "is_migration": True}
    return [
        Scenario(destination, mode, window, "tombstone" if mode == "merge" else None, **shared)
        for mode, window in kinds
    ]
