"""The parsers of settings and headers give an answer or one of our errors, whatever they are fed, and do not hang."""

import json
import math
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import pytest
from hypothesis import strategies as st

from airflow_provider_restingest import Endpoint, RestIngestError
from airflow_provider_restingest.engine.common.json_values import decode
from airflow_provider_restingest.engine.common.places import MISSING, json_path, read_place, spell_path
from airflow_provider_restingest.engine.common.times import Duration
from airflow_provider_restingest.engine.common.urls import next_link
from airflow_provider_restingest.engine.config.declared_types import DeclaredType
from airflow_provider_restingest.engine.config.placeholders import Values, expressions
from airflow_provider_restingest.engine.config.windows import Span
from airflow_provider_restingest.engine.http.pacing import read_wait
from airflow_provider_restingest.engine.tables.conversion import convert
from tests.fuzz.support import capped, fuzz, made_of

NOW = datetime(2024, 3, 5, tzinfo=UTC)
DOCUMENT = decode('{"a": [{"b": 1.5}, {"b": "x"}, null, [1]], "b": {"a": null}, "a.b": true}')


@fuzz(made_of("<", ">", "</a>", ";", ",", '"', "\\", "rel=", "next", " ", "="))
def test_link_header(header):
    link = next_link(header)
    assert link is None or link in header


@fuzz(
    made_of("1", "999999", "-", "+", ".", "e", "inf", "nan", "s", "Wed, ", "21 Oct ", "2015 ", "07:28:00 ", "GMT", "T")
)
def test_retry_after(text):
    wait = read_wait(text, 1.7e9)
    assert wait is None or (math.isfinite(wait) and wait >= 0)


@fuzz(
    made_of("$", ".", "..", "a", "b", "[", "]", "*", "'", "0", "-1", ":", "?(", "@", ")", ">", "==", "=~", "`len`", "+")
)
def test_places(text):
    with suppress(RestIngestError):
        path = json_path(text)
        assert isinstance(path.find(DOCUMENT), list)
        assert path.get(path.put(DOCUMENT, "put")) == "put"


@fuzz(made_of("header:", "last:", "Next", "$", ".a", ".b", "[0]", "[*]", " ", ":", most=5))
def test_places_in_headers_and_last_rows(place):
    with suppress(RestIngestError):
        Endpoint.checked({"name": "t", "path": "t", "paginate": {"type": "cursor", "next": place, "param": "after"}})
        found = read_place(place, document=DOCUMENT, headers={"Next": "n"}, last=DOCUMENT)
        assert found is MISSING or found == "n" or not place.startswith("header:")


@fuzz(st.lists(st.text(), min_size=1, max_size=3))
def test_any_key_can_be_spelled_as_a_path(keys):
    assert json_path(spell_path(tuple(keys))).steps == tuple(keys)


@fuzz(
    made_of("{", "}", "{parent.v}", "{window.start", "{now", "-1d", "+99999y", ":", "YYYY", "X", "[", "{MM}", "/", "?"),
    st.text(),
)
def test_placeholders(template, value):
    with suppress(RestIngestError):
        parent = {name.removeprefix("parent."): value for name in expressions(template) if name.startswith("parent.")}
        Endpoint.checked({"name": "t", "path": template, "parent": [parent] if parent else None})
        path = Values(NOW, span=Span(NOW, NOW), parent=parent).fill_path(template)
        assert path.count("?") <= template.count("?") or path == value
    with suppress(RestIngestError):
        Endpoint.checked({"name": "t", "path": "t", "params": {"q": template}, "parent": [{"v": value}]})
        assert Values(NOW, span=Span(NOW, NOW), parent={"v": value}).fill_value({"q": template}).keys() == {"q"}


@fuzz(st.text())
def test_a_value_stays_text_in_a_raw_body(value):
    values = Values(NOW, parent={"v": value})
    assert json.loads(values.fill_raw_body('{"a": "{parent.v}"}', "application/json")) == {"a": value}
    form = values.fill_raw_body("a={parent.v}", "application/x-www-form-urlencoded")
    assert parse_qsl(form, keep_blank_values=True) == [("a", value)]
    with suppress(RestIngestError):  # XML cannot hold every character
        element = ElementTree.fromstring(values.fill_raw_body('<a b="{parent.v}">{parent.v}</a>', "text/xml"))
        assert (element.get("b"), element.text or "") == (value, value)


QUERY_PIECES = ("{parent.v}", "query", '"query":', "$filter=", "<q>", '"', "'", "\\", "(", ")", "=", "&", "%27", " or ")


@fuzz(made_of(*QUERY_PIECES), made_of(*QUERY_PIECES[1:], most=3), st.sampled_from(["json", "xml", "graphql", "text"]))
def test_queries(template, value, content_type):
    values = Values(NOW, parent={"v": value})
    with suppress(RestIngestError):
        assert "{parent.v}" not in values.fill_raw_body(template, content_type)
    with suppress(RestIngestError):
        assert "{parent.v}" not in values.fill_path(f"{template}?{template}")


@fuzz(made_of("1", "0", "99999999999", "-", ".", " ", "s", "m", "h", "d", "w", "mo", "y", "P", "T", "days", most=6))
def test_durations(text):
    with suppress(RestIngestError):
        assert Duration.parse(text).shift(NOW, "America/Santiago") >= NOW


DATE_TOKENS = ("YYYY", "YY", "MM", "MMM", "M", "DD", "DDD", "Do", "HH", "hh", "A", "mm", "ss", "SSS", "Z", "z", "ddd")
DECLARATIONS = st.one_of(
    made_of("int", "decimal", "date", "timestamp", "(", ")", ",", "38", "2", " as ", " in ", " null for ", "|", "UTC"),
    st.tuples(
        st.sampled_from(["int", "float", "decimal(38,0)", "decimal(5,5)", "decimal(12,2)", "bool", "json", "string"]),
        st.sampled_from(["", " as 1,234.5", " as 1.234,5", " as 1 234,5", " null for -|n/a"]),
    ).map("".join),
    st.tuples(
        st.sampled_from(["date", "timestamp"]),
        st.sampled_from(["", " as X", " as x", " as excel", " as DMY", " as MDY"])
        | made_of(*DATE_TOKENS, "Q", "E", "X", "LT", "-", "/", " ", "[", "]", "(", most=6).map(" as YYYY-MM{}".format),
        st.sampled_from(["", "", " in Pacific/Apia", " in +05:30", " in ../etc"]),
    ).map("".join),
)
DIGITS = ("0", "1", "12", "31", "60", "2024", "9999", "0001", "9" * 20, "٣", "²")
CELLS = made_of(*DIGITS, "2024-03", "-", "/", ".", ",", ":", " ", "T", "Z", "+", "e", "Mar", "PM", "(", ")", "$", "nan")


@fuzz(DECLARATIONS, st.lists(CELLS | st.integers() | st.booleans() | st.none(), min_size=1, max_size=2))
def test_type_declarations(declaration, values):
    with suppress(RestIngestError):
        array, _ = convert(DeclaredType.parse(declaration), values, "c")
        assert len(array.to_pylist()) == len(values)


@pytest.mark.parametrize(
    "piece",
    ["<", "<a>", '<a>"', '<a>;"\\', "; ", ";a", "{", "{parent.", "{now:", "{window.", "['", "9", ".a", " ", " in a"],
)
@capped()
def test_long_input_does_not_hang(piece):
    text = piece * 20_000
    assert next_link(text) is None
    assert next_link("<a>" + text) is None
    assert read_wait(text, 0) is None
    assert not list(expressions(text))
    with suppress(RestIngestError):
        assert json_path(text).find(DOCUMENT) == []
    with pytest.raises(RestIngestError):
        DeclaredType.parse(f"date as {text}")
