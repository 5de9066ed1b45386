"""What an endpoint reads, as digests. A table's loads and marks belong to a stream, whatever the task is called."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from ..common.digests import digest
from ..common.errors import ConfigError
from ..common.json_values import as_text, decode, encode, encode_sorted
from ..common.places import Every, json_path
from ..common.secret_names import hide_secrets, is_credential
from ..common.times import EPOCH
from ..common.urls import to_pairs
from ..config.endpoint import Endpoint
from ..config.filters import Filter
from ..config.jobs import Job, Step
from ..config.placeholders import expressions, is_time, parent_column
from ..config.row_sources import SqlQuery, is_task_output
from ..config.setting import function_name
from ..config.windows import Sync, Watermark, read_time
from .open_ended import dates_in

_STAND_IN = re.compile(r"\{\{(run|text)_[0-9a-f]{32}\}\}")


@dataclass(frozen=True)
class Stream:
    reads: str
    """The connection's id, the request, the place of the records, and what the parent reads."""
    keeps: str
    """`where`, `columns`, `exclude`, `transform` and a watermark's `start`. A task may change these."""
    is_dated: bool = False
    """Whether its own request holds a time or a value of the run, so that no two runs need send the same one."""
    has_dated_where: bool = False
    """Whether `where` holds a value of the run here, so that it picks this run's rows rather than the table's."""
    conn_id: str = ""
    """The connection that the endpoint itself is read over."""
    fixed_dates: tuple[str, ...] | None = None
    """The dates that the request has in every run. None unless Jinja also puts a value of the run into it."""


def mark_name(stream: Stream, given_source: str | None) -> str:
    """The name under which a table keeps how far a stream has got. The stream's other states add a suffix to it."""
    return digest([stream.reads, stream.keeps, given_source]).hex()


def partition_name(key: Sequence[str | None]) -> str:
    """What a child's table calls one parent in its states, given the texts of the stored `parent_key` columns."""
    return json.dumps(list(key), ensure_ascii=False)


def stand_in(text: Any, *, is_dated: bool) -> str:
    """What `stream_of` is given in the place of Jinja that counts by its text. Settings take it for Jinja."""
    return f"{{{{{'run' if is_dated else 'text'}_{digest(text).hex()}}}}}"


def output_name(output: Any) -> list[list[str]]:
    """The tasks and keys of a task's output, without the DAG and the groups, which may be renamed."""
    return [[task.task_id.rpartition(".")[2], key] for task, key in output.iter_references()]


def stream_of(endpoint: Endpoint, conn_id: str, *, has_source: bool = False) -> Stream:
    """Tables store these digests, so an endpoint must get the same ones in every release.

    Any field may hold a `stand_in` in the place of its usual type. A token that is written in the endpoint may be all
    that tells two accounts apart, so it counts, unless the user has said with `source` whose rows these are.
    """
    lineage = endpoint.lineage
    plain = _without_credentials if has_source else _as_json
    own_conn_id = endpoint.conn_id or conn_id
    reads = []
    for each in lineage:
        other_conn_id = each.conn_id or conn_id
        read = {**_reads(each, plain), "conn_id": None if other_conn_id == own_conn_id else other_conn_id}
        reads.append(_without_blanks(read))
    keeps = {
        "where": {str(depth): where for depth, each in enumerate(lineage) if (where := _where(each, plain))},
        "parents": {str(depth): renamed for depth, each in enumerate(lineage) if (renamed := _parent_fields(each))},
        "columns": _columns(endpoint.columns),
        "exclude": sorted(endpoint.exclude) if isinstance(endpoint.exclude, list) else endpoint.exclude,
        "transform": {str(depth): code_name(each.transform) for depth, each in enumerate(lineage) if each.transform},
        "start": _start(lineage),
    }
    sent = _templates(endpoint)
    is_dated = any(map(is_time, expressions(sent))) or _reads_the_run(sent)
    local = (
        [each for each in endpoint.where if each not in sent[-1]]
        if isinstance(endpoint.where, list)
        else endpoint.where
    )
    digests = digest([own_conn_id, reads]).hex(), digest(_without_blanks(keeps)).hex()
    first = endpoint.window.first if isinstance(endpoint.window, Sync) else None
    fixed_dates = dates_in([sent, first]) if _reads_the_run([sent, first]) else None
    return Stream(*digests, is_dated, _reads_the_run(local), own_conn_id, fixed_dates)


def _without_blanks(fields: Mapping[str, Any]) -> dict[str, Any]:
    """So that a setting which a later release adds changes nothing for those who leave it out."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _reads(endpoint: Endpoint, plain: Callable[[Any], Any]) -> dict[str, Any]:
    path, _, query = plain(endpoint.path).partition("?")
    params = plain(endpoint.params)
    if isinstance(params, dict):  # they take the place of those in the path
        params = _by_name(parse_qsl(query, keep_blank_values=True)) | params
    else:
        path += "?" + query
    headers = plain(endpoint.headers)
    if isinstance(headers, dict):
        headers = {name.lower(): value for name, value in headers.items()}
    body = endpoint.body.decode("latin-1") if isinstance(endpoint.body, bytes) else endpoint.body
    return {
        "method": endpoint.method,
        "path": path.lstrip("/"),
        "params": _as_sent(params),
        "headers": _as_sent(headers),
        "body": plain(body),
        "form": _as_sent(plain(endpoint.form)),
        "records": sorted(map(_spelled_alike, endpoint.records))
        if isinstance(endpoint.records, list)
        else endpoint.records,
        "sheet": getattr(endpoint.format, "sheet", None),
        "files": getattr(endpoint.format, "files", None),
        "parse": endpoint.parse and code_name(endpoint.parse),
        "job": [[step.method, plain(step.templates)] for step in _steps(endpoint)],
        "parent": _origin(endpoint.parent),
    }


def _steps(endpoint: Endpoint) -> list[Step]:
    steps = endpoint.job.steps if isinstance(endpoint.job, Job) else []
    return [step for step in steps if isinstance(step, Step)]


def code_name(function: Any) -> str:
    """Without the module, which for a DAG's file is named by where that lies."""
    return str(function_name(function).rpartition(":")[2])


def _as_json(value: Any) -> Any:
    return decode(encode(value))


def _without_credentials(value: Any) -> Any:
    """Jinja stays, as two Variables may well hold the tokens of two accounts."""
    return hide_secrets(
        _as_json(value), hides=lambda name, text: is_credential(name, text) and not _STAND_IN.search(text)
    )


def _by_name(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values


def _as_sent(values: Any) -> Any:
    """Parameters as text, so that 5 is "5" and None is left out."""
    return _by_name(to_pairs(values)) if isinstance(values, dict) else values


def _spelled_alike(records: str) -> str:
    """`data`, `$.data` and `$['data'][*]` are one place."""
    if _STAND_IN.search(records):
        return records
    path = json_path(records)
    if path.steps is None:
        return path.text
    steps = path.steps[:-1] if path.steps[-1:] == (Every.ITEM,) else path.steps
    return as_text([[step.value] if isinstance(step, Every) else step for step in steps])


def _origin(parent: Any) -> Any:
    """Where the parent rows come from, unless that is the endpoint before this one in the lineage."""
    if isinstance(parent, SqlQuery):
        return {"conn_id": parent.conn_id, "sql": " ".join(parent.sql.split())}
    if is_task_output(parent):
        return {"task": output_name(parent)}
    if isinstance(parent, list):
        return "list"
    return parent if isinstance(parent, str) else None


def _where(endpoint: Endpoint, plain: Callable[[Any], Any]) -> list[str]:
    """Each condition with the places where the API may be sent it, in an order of their own."""
    filters = [each for each in endpoint.filters if isinstance(each, Filter)]
    conditions = []
    for condition in endpoint.where if isinstance(endpoint.where, list) else [endpoint.where]:
        if isinstance(condition, str):
            conditions.append(condition)
            continue
        column, op, value = condition
        places = sorted(each.place for each in filters if each.column == column)
        for name in (column, *places):
            value = plain({name: value})[name]
        choices = value if isinstance(value, list) else [value]
        conditions.append(encode_sorted([column, op, sorted(set(map(_choice, choices))), places]).decode())
    return sorted(conditions)


def _choice(value: Any) -> str:
    return "" if value is None else "=" + as_text(value)


def _columns(columns: Any) -> Any:
    """By name, with the field that each is read from."""
    if isinstance(columns, list):
        columns = {name: "$" + "".join(f"[{as_text([key])[1:-1]}]" for key in name.split(".")) for name in columns}
    if not isinstance(columns, dict):
        return columns
    return {name: _field(source) for name, source in columns.items()}


def _field(source: str) -> str:
    return source if source == "~" or source.startswith("page:") else _spelled_alike(source)


def _parent_fields(endpoint: Endpoint) -> dict[str, str]:
    """Of the parent's `columns`, only a placeholder that is filled from another field changes the child's rows."""
    columns = endpoint.parent.columns if isinstance(endpoint.parent, Endpoint) else None
    if not isinstance(columns, dict):
        return {}
    used = [name for name in map(parent_column, expressions(_templates(endpoint))) if name and name in columns]
    return {
        name: field for name, field in _columns(columns).items() if name in used and field != _columns([name])[name]
    }


def _start(lineage: Sequence[Endpoint]) -> str | None:
    for endpoint in lineage:
        if isinstance(sync := endpoint.window, Sync):  # a token means nothing in another place
            return encode_sorted([sync.next, sync.param, _as_json(sync.first or {})]).decode()
        if isinstance(endpoint.window, Watermark) and endpoint.window.has_bookmark:
            return f"number {endpoint.window.start or 0}"
        if isinstance(endpoint.window, Watermark) and (start := endpoint.window.start) is not None:
            with suppress(ConfigError):
                moment = read_time("start", start, "UTC")
                return None if moment == EPOCH else moment.isoformat()
            return as_text(start)
    return None


def _templates(endpoint: Endpoint) -> list[Any]:
    """Like `Endpoint.templates`, which needs fields without Jinja."""
    filtered = [each.column for each in endpoint.filters if isinstance(each, Filter)]
    sent = [condition for condition in endpoint.where if condition[0] in filtered]
    steps = [step.templates for step in _steps(endpoint)]
    return [endpoint.path, endpoint.params, endpoint.headers, endpoint.body, endpoint.form, steps, sent]


def _reads_the_run(value: Any) -> bool:
    return "run" in _STAND_IN.findall(repr(value))
