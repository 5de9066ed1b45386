"""An API's text cannot change a query in which it is sent."""

import json
from datetime import UTC, datetime
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import pytest

from airflow_provider_restingest.engine.config.placeholders import Values
from tests.support.api import refused

BARE = {
    "query": "{ user(id: {parent.v}) { name } }",
    "jql": "project = {parent.v} order by created",
    "$filter": "Id eq {parent.v}",
    "q": "SELECT Id FROM Account WHERE OwnerId = {parent.v}",
}
ORDINARY = [
    *(7, -1.5, True, "PROJ-12", "a_b.c", "2024-01-31", "2024-01-31T10:00:00+01:00", "2024-01-31 10:00:00", "Köln"),
    *("0f8fad5b-d9cb-469f-a165-70867728950e", "gid://shop/Order/1", "YWJj+/==", "ann@x.test", "New York", "OR", ""),
    *("दिल्ली", "1,2, 3", "'a','b'", "'O''Brien'", '"a \\" or b"', '["a", "b"]', ["a) or (b"], {"a": 1}),
]
CHANGING = [
    *("1) { secret } x: user(id: 2", "1 or Id ne 0", "A OR project is not empty", "1,admin:true", "x is:private"),
    *("1 # rest", "1/*", "1;drop", "1=1", "x'", 'x"', "'a\\' or x or \\'b'", "*", "$other", "1]", "1\nlimit 1"),
]


def values(value):
    return Values(datetime(2024, 1, 31, tzinfo=UTC), parent={"v": value})


@pytest.mark.parametrize("name", BARE)
def test_value_with_no_quotes_around_it(name):
    template = BARE[name]
    for value in ORDINARY:
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        assert values(value).fill_value({name: template}) == {name: template.replace("{parent.v}", text)}
    for value in CHANGING:
        with refused("DataError", "would change the query", repr(name), "put quotes around"):
            values(value).fill_value({name: template})


def test_comment_mark_is_refused_only_where_it_could_be_one():
    assert values("a--b").fill_value({"filter": "id={parent.v}"}) == {"filter": "id=a--b"}
    with refused("DataError", "would change the query"):
        values("1--").fill_value({"q": BARE["q"]})


@pytest.mark.parametrize("template", ["{parent.v}", "{parent.v},{parent.v}", "weather in {parent.v}"])
def test_search_words_and_whole_queries_go_as_they_are(template):
    value = "St John's (NL) or x = 1"
    sent = template.replace("{parent.v}", value)
    assert values(value).fill_value({"q": template}) == {"q": sent}
    assert parse_qsl(values(value).fill_path(f"x?q={template}")[2:]) == [("q", sent)]


def test_times_are_the_authors_own_text():
    assert values(0).fill_value({"jql": "updated > {now:[(]YYYY[)]}"}) == {"jql": "updated > (2024)"}


def test_a_constant_is_no_query(serve):
    rows = serve([{"id": 1}]).rows(path="{parent.value}", constants={"query": "a: {parent.value}"}, parent=["b (c)"])
    assert rows[0]["query"] == "a: b (c)"


def test_path():
    assert values("a (b) or c").fill_path("files/{parent.v}/x(1)") == "files/a%20%28b%29%20or%20c/x(1)"
    assert values("O'B").fill_path("x?%24filter=N%20eq%20%27{parent.v}%27") == "x?%24filter=N%20eq%20%27O%27%27B%27"
    for template in ["Orders({parent.v})/Lines", "x?a=1&$filter=Id+eq+{parent.v}"]:
        assert values(5).fill_path(template) == template.replace("{parent.v}", "5")
        with refused("DataError", "would change the query"):
            values("1)/Other(2").fill_path(template)


NAME = 'O\'B "x" &'
GRAPHQL = '{ user(name: "{parent.v}") { id } }'
SENT_GRAPHQL = '{ user(name: "O\'B \\"x\\" &") { id } }'


@pytest.mark.parametrize(
    ("kind", "template", "query_in", "sent"),
    [
        ("application/json", json.dumps({"query": GRAPHQL}), lambda body: json.loads(body)["query"], SENT_GRAPHQL),
        ("application/graphql", GRAPHQL, str, SENT_GRAPHQL),
        ("text/plain", f"query {GRAPHQL}", str, f"query {SENT_GRAPHQL}"),
        (
            "application/json",
            '{"query": "a", "note": "Dear \\"{parent.v}\\" (1)"}',
            lambda body: json.loads(body)["note"],
            f'Dear "{NAME}" (1)',
        ),
        (
            "application/x-www-form-urlencoded",
            "a=1&$filter=N+eq+%27{parent.v}%27",
            lambda body: dict(parse_qsl(body))["$filter"],
            "N eq 'O''B \"x\" &'",
        ),
        (
            "text/xml",
            "<r><jql>n = &apos;{parent.v}&apos;</jql></r>",
            lambda body: ElementTree.fromstring(body)[0].text,
            "n = 'O\\'B \"x\" &'",
        ),
        ("text/plain", "Hello: '{parent.v}'", str, f"Hello: '{NAME}'"),
    ],
)
def test_query_within_a_text_body(kind, template, query_in, sent):
    assert query_in(values(NAME).fill_raw_body(template, kind)) == sent


@pytest.mark.parametrize(
    ("kind", "template"),
    [
        ("application/json", json.dumps({"a": {"filters": ["b = 1", "c = {parent.v}"]}})),
        ("application/graphql", BARE["query"]),
        ("application/sql", "with a as (select 1) select {parent.v}"),
        ("text/xml", "<s:query><s:queryString>SELECT Id FROM A WHERE N = '{parent.v}'</s:queryString></s:query>"),
        ("text/xml", '<list a="b" filter="n = {parent.v}"/>'),
    ],
)
def test_value_that_would_change_it_is_refused(kind, template):
    assert values("a1").fill_raw_body(template, kind) == template.replace("{parent.v}", "a1")
    with refused("DataError", "a value would"):
        values("x' or 1=1").fill_raw_body(template, kind)


def test_query_within_a_query():
    sent = values('a"b').fill_value({"query": '{ orders(query: "tag:\\"{parent.v}\\"") { id } }'})["query"]
    assert json.loads(sent.removeprefix("{ orders(query: ").removesuffix(") { id } }")) == 'tag:"a\\"b"'
    with refused("DataError", "would change the query"):
        values("a OR status:any").fill_value({"query": '{ orders(query: "tag:{parent.v}") { id } }'})


def test_nothing_is_sent_for_such_a_value(serve):
    api = serve([])
    with refused("DataError", "'$filter'"):
        api.ingest(params={"$filter": "Id eq {parent.value}"}, parent=["1 or true"])
    assert not api.requests


@pytest.mark.parametrize("template", ["{parent.v} lang:en", "from:{parent.v} stars:>=5", "({parent.v}) and more"])
def test_search_takes_names_tags_and_phrases(template):
    ordinary = [
        *("#tag", "$AAPL", "AT&T", "C#", "Yahoo!", "St John's", "o'neil@x.test", "auth0|123", "dependabot[bot]"),
        *("https://x.test/~a?b=1&c=2#d", "10.1002/(SICI)1097", "Made in Italy", "Bed and Breakfast", "Alien (film)"),
        *("Star Wars: A New Hope", '"a OR b"', "a--b"),
    ]
    for value in ordinary:
        assert values(value).fill_value({"q": template}) == {"q": template.replace("{parent.v}", value)}
    for value in ["a OR b", "a or b", "a (is:private)", "1,admin:true", "a) b (c", 'a"', "*", "a||b", "[a TO z]", ">0"]:
        with refused("DataError", "would change the query"):
            values(value).fill_value({"q": template})


def test_servicenow_takes_all_but_a_further_condition_or_a_script():
    params = {"sysparm_query": "active=true^name={parent.v}"}
    for value in ["o'neil@x.test", "Made in Italy"]:
        assert values(value).fill_value(params) == {"sysparm_query": f"active=true^name={value}"}
    for value in ["a^ORactive=false", "javascript:gs.getUserID()"]:
        with refused("DataError", "would change the query"):
            values(value).fill_value(params)
