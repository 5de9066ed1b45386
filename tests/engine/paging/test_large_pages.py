"""A place gives the same value in a body of any size."""

import json

import pytest

from airflow_provider_restingest.engine.common import spill
from airflow_provider_restingest.engine.formats import first_match
from airflow_provider_restingest.engine.paging.page import Page
from tests.engine.formats.support import fails, read, streamed
from tests.support.api import records

ITEMS = [{"id": n} | ({"kind": "mark", "next": [n, "c"]} if n in (4, 6) else {}) for n in range(9)]
JSON = json.dumps({"data": ITEMS, "by_id": {f"k{n}": str(n) * 1100 for n in range(5)}})
XML = '<r xmlns:x="http://x.test/feed"><a>0</a>{}</r>'.format(
    "".join(f"<x:item><id>{n}</id>{'<next>c</next>' * (n == 4)}</x:item>" for n in range(9))
)
JSON_PLACES = [
    *("$.data[0].id", "$.data[1].id", "$.data[4].next", "$.data[-2].id", "$.data[-1].id", "$.data[9].id"),
    *("$.data[*].next", "$.data[*]", "$.data[*].none", "$.data[?(@.kind == 'mark')].next", "$.data[?(@.id > 9)]"),
    *("$.data[-1:].id", "$.data[3:].id", "$.data[2:8].next", "$.data[5:2:-1].id", "$..next", "$..next[1]", "$..none"),
    *("$.by_id.k3", "$.by_id.*", "$.none"),
]


def page_of(body, format):
    return Page(None, read(body, format=format, paths=()))


@pytest.mark.parametrize(
    ("body", "format", "places"),
    [
        (JSON, "json", JSON_PLACES),
        ("\n".join(map(json.dumps, ITEMS)), "jsonl", ["$[3].id", "$[*].next", "$[?(@.kind)].id", "$[-1].id"]),
        (XML, "xml", ["$.r.item[3].id", "$.r.item[*].next", "$.r.item[?(@.next)].id", "$..next", "$.r.a"]),
    ],
    ids=["json", "jsonl", "xml"],
)
def test_place_in_the_middle_of_an_array(monkeypatch, body, format, places):
    small = page_of(body, format)
    outline = spill.Spill.outline
    monkeypatch.setattr(spill.Spill, "outline", lambda self, node, budget=30: outline(self, node, budget))
    with streamed(40):
        large = page_of(body, format)
    assert {place: large.read(place) for place in places} == {place: small.read(place) for place in places}


def test_path_that_cannot_be_followed_in_pieces_names_itself(monkeypatch):
    with streamed():
        page = page_of(JSON, "json")
    monkeypatch.setattr(first_match, "MAX_RECORD_BYTES", 100)
    with fails("$.data[5:2:-1].id", "index"):
        page.read("$.data[5:2:-1].id")


def test_cursor_among_the_records_of_a_large_page(serve):
    first = [{"id": n, "pad": "x" * 50_000} for n in range(100)]
    first[50]["next"] = "c2"
    api = serve(lambda request: {"data": records(100, 102) if request.query else first})
    paginate = {"type": "cursor", "next": "$.data[?(@.next)].next", "param": "after"}
    assert api.ids(records="$.data", paginate=paginate) == list(range(102))
