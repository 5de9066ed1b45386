"""An endpoint: what to ask for, and what table to make of the answers."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from ..common.errors import ConfigError
from ..common.json_values import decode, encode
from ..common.places import json_path
from ..common.secret_names import hide_secrets, is_secret_name, secrets_in
from .declared_types import DeclaredType
from .deletions import Deleted
from .destinations import Mode
from .endpoint_checks import check_endpoint
from .filters import Condition, Filter, Where, check_required, split_where
from .formats import FORMATS, Format
from .functions import Function
from .jobs import Job, Method, Step
from .paginators import PAGINATORS, Cursor, Paginator
from .placeholders import (
    PARENT_PREFIX,
    Values,
    expressions,
    is_time,
    needs_window,
    parent_column,
)
from .row_sources import SqlQuery, is_task_output
from .rules import ErrorRule
from .setting import PathText, Setting, as_list, parsed_by
from .windows import WINDOWS, RunInterval, Window

Names = Annotated[list[str], BeforeValidator(as_list)]


def _read_parent(value: Any, _: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if value is None or isinstance(value, Endpoint | SqlQuery | str) or is_task_output(value):
        return value
    if isinstance(value, Mapping):
        kind = SqlQuery if "type" in value or "sql" in value else Endpoint
        return kind.model_validate(value, context=info.context)
    if isinstance(value, list | tuple):
        return list(value)
    raise ConfigError("must be an Endpoint, a list of dicts, a SqlQuery or a task's `.output`")


def _read_columns(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    columns = validate(as_list(value) if isinstance(value, str) else value)
    for source in columns.values() if isinstance(columns, dict) else ():
        if source != "~":
            json_path(source.removeprefix("page:"))
    return columns


class Endpoint(Setting):
    """One list of an API: what to ask for, how to read the responses, and what table to make of them."""

    name: str = Field(min_length=1)
    """The table's name."""
    path: str
    """Appended to the path of the connection's base URL. It may hold a query, or be a full URL on an allowed origin."""
    conn_id: str | None = Field(default=None, min_length=1)
    """Another connection than the task's. A child does not inherit it."""
    method: Method = "GET"
    """The HTTP method."""
    params: dict[str, Any] = {}
    """The query. Booleans go out as `true` and `false`, a list as a repeated parameter, and `None` is left out."""
    headers: dict[str, Any] = {}
    """The request's headers, with values as in `params`. One of these wins over the connection's of the same name."""
    body: Any = None
    """A dict or a list goes out as JSON, and text as it is."""
    form: dict[str, Any] | None = None
    """A body that goes out URL-encoded. Give this or `body`."""
    job: Job | None = None
    """The requests that make the API prepare an export. The endpoint is then its download. See docs/jobs.md."""

    format: Annotated[Format | None, FORMATS] = None
    """How a response is read. Left out, the response itself shows it. See docs/formats.md."""
    parse: Function | None = None
    """Turns a response that no format fits into the document in which `records` and the paginator look."""
    records: Annotated[list[PathText], BeforeValidator(as_list), Field(min_length=1)] = ["$"]
    """Where the rows are in a response, such as `$.data`. The rows of several paths follow each other."""
    records_optional: bool = False
    """Whether a response that lacks the `records` path has no rows. Otherwise it is an error."""
    paginate: Annotated[Paginator | None, PAGINATORS] = None
    """How to get from one page to the next. Left out, a response that shows more pages fails the load. `"none"` says
    that one page is meant. See docs/pagination.md."""
    errors: Annotated[list[ErrorRule], BeforeValidator(as_list)] = []
    """What to do about certain responses. The first rule that matches decides. See docs/replies.md."""

    transform: Function | None = None
    """Gets each record before all other shaping, and returns a dict, a list of dicts, or `None` to drop the record. See
    docs/own-code.md."""
    key: Names = []
    """The columns that identify a row. No row may lack a value there."""
    columns: Annotated[dict[str, str] | list[str] | None, WrapValidator(_read_columns)] = None
    """The only columns to keep. A list has their dotted names. A dict maps each name to a JSONPath in the record, to
    `page:$.path` for a value outside it, or to `~` for the key under which it stood. See docs/shaping.md."""
    exclude: Names = []
    """Fields that are stored nowhere, by dotted name. A name also means all within it, and `*` stands for any text. The
    load fails if the records spell a name in another case, or with other separators."""
    types: dict[str, Annotated[str, parsed_by(DeclaredType.parse)]] = {}
    """A type for each named column, such as `{"due": "date as DMY"}`. Text is never retyped otherwise. See
    docs/types.md."""
    explode: Names = []
    """Arrays whose items each become a row of this table. `"all"` means every array that is not in `keep_json`."""
    child_tables: Names = []
    """Arrays whose items go to a table of their own, `<name>__<array>`. It needs `key`."""
    constants: dict[str, Any] = {}
    """Columns that are added to every row, with their values. These take placeholders."""
    keep_json: Names = []
    """Objects that stay in one column, as JSON text. In XML, elements that can repeat."""
    filters: list[Filter] = []
    """What the API can filter by, so that a condition in `where` is sent to it."""
    where: list[Condition] = []
    """Conditions that every row has to meet, such as `("total", ">=", 10)`. One that no filter takes is applied after
    fetching."""

    mode: Mode | None = None
    """Another mode than the destination's. See docs/modes.md."""
    deleted: Literal["absent"] | Deleted | None = None
    """How `merge` and `history` learn that a row is gone. With `"absent"`, a complete read of the endpoint no longer
    brings its key."""
    on_delete: Literal["remove", "mark"] = "remove"
    """Whether `merge` removes a deleted row, or keeps it with the time in `_restingest_deleted_at`."""
    partial: bool = False
    """Whether records hold only the fields that changed. `merge` and `history` then keep the other fields' values."""
    key_scope: Literal["parent", "table"] = "parent"
    """Whether a child's `key` is unique only within its parent, or in the whole table, so that a row can move between
    parents."""
    on_drift: Literal["allow", "fail"] = "allow"
    """Whether a new column, or a column's change of type, is taken in or fails the load."""

    parent: Annotated[Union["Endpoint", SqlQuery, list[Any], str, None], WrapValidator(_read_parent)] = None
    """The rows that fill `{parent.COLUMN}`, with a request for each. A list holds dicts, or plain values that are
    `{parent.value}`. Text names another endpoint of the group. A task's `.output` works too. See docs/fan-out.md."""
    window: Annotated[Window | None, WINDOWS] = None
    """Which stretch of time a run loads. With `{window.start}` in the request, it is `RunInterval()` unless you name
    another. See docs/incremental.md."""
    open_ended: bool | None = None
    """Whether a time in the request is a start with no end, rather than the name of one period. Left out, the
    parameter's name and format decide."""
    groups: Names = []
    """Names by which a group's `only` and a run's `full_refresh` can choose several endpoints at once."""

    if TYPE_CHECKING:  # most fields also take a plain-data form, which their annotations do not show

        def __init__(self, /, **fields: Any) -> None: ...

    def check(self) -> None:
        check_endpoint(self)

    def check_runnable(self) -> None:
        """What an endpoint that is only a template for others may still lack."""
        for endpoint in self.lineage:
            if isinstance(endpoint.parent, str):
                raise ConfigError(
                    f"{endpoint.name}: `parent` is text, which only names an endpoint within a RestIngestGroup. "
                    "Give the Endpoint itself, a list of dicts, a SqlQuery or a task's `.output`"
                )
            check_required(endpoint.conditions, endpoint.filters)

    def serialize(self) -> dict[str, Any]:
        """Airflow masks fewer names than we do, and nothing within a path or a body's text."""
        shown = self.plain()
        for field in ("path", "params", "headers", "body", "form", "job", "parent"):
            if field in shown:
                shown[field] = hide_secrets(shown[field])
        if isinstance(self.parent, Endpoint):
            shown["parent"] = self.parent.serialize()
        elif isinstance(self.parent, list):
            shown["parent"] = hide_secrets(self.plain()["parent"], self.secret_parent_values)
        return shown

    def placeholders(self, *, in_headers: bool = True) -> list[str]:
        sent = [values for used, values in self.conditions.sent if in_headers or not used.place.startswith("header:")]
        templates = [self.path, self.params, self.body, self.form, sent, self.headers if in_headers else None]
        templates += self.later_paths
        for step in self.steps:
            templates += [step.path, step.params, step.body, step.form, step.headers if in_headers else None]
        return list(dict.fromkeys(expressions(templates)))

    @property
    def conditions(self) -> Where:
        return split_where(self.where, self.filters)

    def fixed_columns(self, filters: list[tuple[Filter, Any]], values: Values) -> dict[str, Any]:
        """The constants, and the values of filters with `output`, held as a reply's values are."""
        fixed = {used.column: values.fill_value(value) for used, value in filters if used.output}
        return dict(decode(encode(fixed | values.fill_constants(self.constants))))

    @property
    def steps(self) -> list[Step]:
        return self.job.steps if self.job else []

    @property
    def later_paths(self) -> list[str]:
        """Where the pages after the first are asked for, if not at `path`."""
        return [self.paginate.path] if isinstance(self.paginate, Cursor) and self.paginate.path else []

    @property
    def has_tombstones(self) -> bool:
        """Whether the API says which records are deleted."""
        return isinstance(self.deleted, Deleted)

    @property
    def explodes_all(self) -> bool:
        return self.explode == ["all"]

    @property
    def lineage(self) -> list["Endpoint"]:
        """The endpoints that this one descends from, oldest first, and then itself."""
        return [*(self.parent.lineage if isinstance(self.parent, Endpoint) else []), self]

    @property
    def tables(self) -> list[str]:
        return [self.name, *map(self.array_table, sorted(self.child_tables))]

    def array_table(self, column: str) -> str:
        return f"{self.name}__{column.replace('.', '__')}"

    @functools.cached_property
    def window_placeholders(self) -> list[str]:
        return [used for used in self.placeholders() if is_time(used) and needs_window(used)]

    @property
    def reads_by_window(self) -> bool:
        """Whether a window limits the rows that it brings itself, rather than just which parents it is asked for."""
        return bool(self.window_placeholders) or (isinstance(self.window, Window) and not self.window.needs_placeholder)

    @property
    def brings_only_changes(self) -> bool:
        return self.window is not None and self.window.brings_only_changes

    @property
    def window_owner(self) -> "Endpoint | None":
        """The oldest endpoint of the lineage that reads by a window. Those below it inherit that window."""
        return next((endpoint for endpoint in self.lineage if endpoint.reads_by_window), None)

    @property
    def effective_window(self) -> Window | None:
        owner = self.window_owner
        return (owner.window or RunInterval()) if owner else None

    @property
    def timezone(self) -> str:
        """The zone in which time placeholders are filled."""
        window = self.effective_window
        return window.timezone if window else "UTC"

    def with_window(self, window: Window) -> "Endpoint":
        """A copy in which the lineage has this window."""
        if self.window_owner is self:
            return self.replace(window=window)
        assert isinstance(self.parent, Endpoint)
        return self.replace(parent=self.parent.with_window(window), window=None)

    @property
    def parent_values(self) -> list[str]:
        """The parent's columns that the request and the constants need."""
        used = dict.fromkeys([*self.placeholders(), *expressions(self.constants)])
        return list(filter(None, map(parent_column, used)))

    @functools.cached_property
    def parent_columns(self) -> list[str]:
        """The parent's columns that each row gets, as `_parent_<column>`. `secret_columns` are not stored."""
        used = filter(None, map(parent_column, self.placeholders(in_headers=False)))
        return list(dict.fromkeys([*self._parents_own_key, *used]))

    @property
    def templates(self) -> list[Any]:
        """All that makes up the request, with its placeholders unfilled."""
        filtered = [{used.place: values} for used, values in self.conditions.sent]
        steps = [step.templates for step in self.steps]
        return [self.path, self.params, self.headers, self.body, self.form, filtered, *self.later_paths, *steps]

    @functools.cached_property
    def literal_secrets(self) -> list[str]:
        """The secret-named values that are written in the endpoint itself."""
        return [secret for secret in secrets_in(self.templates) if not any(expressions(secret))]

    @functools.cached_property
    def secret_parent_values(self) -> list[str]:
        """The parent's columns that are secret: by their own name, or as they are only sent under secret names."""
        inherited = self.parent.secret_columns if isinstance(self.parent, Endpoint) else []
        sent_openly = set(map(parent_column, expressions(hide_secrets(self.templates))))
        hidden = set(map(parent_column, self.placeholders())) - sent_openly
        return [name for name in self.parent_values if is_secret_name(name) or name in inherited or name in hidden]

    @property
    def secret_columns(self) -> list[str]:
        """This table's `_parent_` columns that are secret. A key of the parent's own is in its table anyway."""
        secret = set(self.secret_parent_values)
        if isinstance(self.parent, Endpoint):
            secret = secret.difference(self.parent.key).union(self.parent.secret_columns)
        return [PARENT_PREFIX + name for name in self.parent_columns if name in secret]

    @property
    def secret_key(self) -> list[str]:
        """Those of `secret_columns` without which the rows of two parents could not be told apart."""
        secret = self.secret_columns
        if isinstance(self.parent, Endpoint) and self.parent.key:
            needed = [PARENT_PREFIX + name for name in self.parent.secret_key]
        elif set(self.parent_key) <= set(secret):
            needed = self.parent_key
        else:
            needed = []
        return [name for name in secret if name in needed or name in self.key]

    @property
    def parent_key(self) -> list[str]:
        """This table's columns that say which parent a row belongs to."""
        return [PARENT_PREFIX + column for column in self._parents_own_key or self.parent_columns]

    @property
    def full_key(self) -> list[str]:
        if not self.key or self.key_scope == "table":
            return list(self.key)
        return list(dict.fromkeys([*self.parent_key, *self.key]))

    @property
    def key_constants(self) -> dict[str, Any]:
        """These set a child's rows apart from those that another account has for a parent of the same key."""
        fixed = {name: value for name, value in self.constants.items() if not any(expressions(value))}
        return {name: value for name, value in fixed.items() if name in self.key}

    @functools.cached_property
    def dated_key_constants(self) -> dict[str, Any]:
        """The constants in `key` that hold a time placeholder."""
        in_key = {name: value for name, value in self.constants.items() if name in self.key}
        return {name: value for name, value in in_key.items() if any(map(is_time, expressions(value)))}

    @property
    def _parents_own_key(self) -> list[str]:
        return self.parent.full_key if isinstance(self.parent, Endpoint) else []
