import json
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_restingest.engine.common import spill
from airflow_provider_restingest.engine.common.errors import ResponseError
from airflow_provider_restingest.engine.common.json_values import MAX_NESTING, Number, encode
from airflow_provider_restingest.engine.formats import json_body

from .support import fails, keys_of, read, records_of, rows, streamed

JSON = "application/json"
JSONL = "application/x-ndjson"


@pytest.fixture(params=[nullcontext, streamed], ids=["in memory", "streamed"])
def any_size(request):
    with request.param():
        yield


@pytest.mark.usefixtures("any_size")
class TestValues:
    def test_numbers_keep_their_spelling(self):
        text = "[1.50,1e5,1E-7,0.0000001,-0.0,18446744073709551617,1e400," + "9" * 5000 + "]"
        assert encode(rows(text)).decode() == text

    def test_what_is_not_quite_json(self):
        body = '[NaN, -Infinity, "cut \\ud83d", "\\ud83d\\ude00", "\\\\ud83d", "a\tb", 1.10]'
        assert rows(body) == ["NaN", "-Infinity", "cut \ufffd", "😀", "\\ud83d", "a\tb", Number("1.10")]

    @pytest.mark.parametrize(
        ("record", "expected"),
        [
            ('{"a": 1, "b": ":", "a": 2}', {"a": 2, "b": ":", "a#1": 1}),
            ('{"a": 1, "a": true, "a": 3, "a#1": 4}', {"a": 3, "a#1": 4, "a#2": 1, "a#3": True}),
            ('{"a": {"x": 1, "y": 2}, "a": {"y": 2, "x": 1}}', {"a": {"x": 1, "y": 2}}),
            ('{"in": [{"a": NaN, "a": 2}]}', {"in": [{"a": 2, "a#1": "NaN"}]}),
            ('{"a": "\\u003a"}', {"a": ":"}),
            ('{"a": 1, "a": "\\u003A"}', {"a": ":", "a#1": 1}),
            ('{"a": 1, "a": "\\u005cu003a", "b": "\\u003a"}', {"a": "\\u003a", "b": ":", "a#1": 1}),
        ],
    )
    def test_repeated_key_loses_no_value(self, record, expected):
        assert rows(f"[{record}, {record}]") == [expected, expected]

    @pytest.mark.parametrize(
        ("encoding", "declared"),
        [
            ("utf-8-sig", ""),
            ("utf-16", ""),
            ("utf-16-be", "; charset=UTF-16BE"),
            ("cp1252", '; charset="ISO-8859-1"'),
            ("utf-8", "; charset=ISO-8859-1"),
            ("utf-8", "; charset=unheard-of"),
        ],
    )
    def test_encodings(self, encoding, declared):
        assert rows('[{"city": "Köln"}]'.encode(encoding), JSON + declared) == [{"city": "Köln"}]

    def test_undeclared_encoding(self):
        body = '["Köln"]'.encode("cp850")
        with fails("utf-8", "encoding"):
            read(body, JSON)
        assert rows(body, format={"type": "json", "encoding": "cp850"}) == ["Köln"]

    @pytest.mark.parametrize(
        "body", ['[{"id": 7}, {"id"', '{"data": [1, 2]', "[1, 2,]", "[1,,2]", '{"a": 1]', '"open', " ", "OK", "[1 2]"]
    )
    def test_cut_or_broken_text_may_be_fetched_again(self, body):
        with fails("JSON", transient=True):
            read(body, JSON)

    def test_several_values_suggest_json_lines(self):
        with fails("format='jsonl'", transient=True):
            read('{"a": 1}\n{"a": 2}\n', JSON)

    @pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
    def test_nesting(self, opening, closing):
        assert read(opening * MAX_NESTING + "1" + closing * MAX_NESTING).count == 1
        for depth in (MAX_NESTING + 1, 50_000):
            with fails("nest"):
                read(opening * depth + "1" + closing * depth)

    @pytest.mark.parametrize("above", [1, 48, 49, 50, 51, 97])
    @pytest.mark.parametrize("padding", [0, 5000])
    def test_nesting_counts_the_levels_above_a_record(self, above, padding):
        def page(depth):
            within = depth - above - 2
            records = '[{},{"b":' + "[" * within + "]" * within + '},{"b":"' + "x" * padding + '"}]'
            body = '{"a":' * above + records + "}" * above
            return read(body, JSON, paths=["$" + ".a" * above], undecoded=True)

        assert page(MAX_NESTING).count == 3
        with fails("nest"):
            page(MAX_NESTING + 1)

    def test_brackets_in_text_are_no_nesting(self):
        assert rows(json.dumps(["[" * 500, "{" * 500 + "}" * 500])) == ["[" * 500, "{" * 500 + "}" * 500]


DOCUMENT = json.dumps(
    {
        "data": [{"id": 1, "p": 1.1}, {"id": 2, "p": 1.3}],
        "grid": [[1, 2], [3]],
        "groups": [{"items": [1, 2]}, {"items": None}, {}, {"items": [3]}],
        "nests": [{"inner": []}, {"inner": [{"a": 1}]}],
        "rates": {"EUR": {"v": 1}, "GBP": {"v": 2}},
        "days": {"mon": [1, 2], "tue": [3]},
        "one": {"id": 9},
        "odata.items": [7],
        "empty": [],
        "nothing": None,
    }
)


@pytest.mark.usefixtures("any_size")
class TestSelection:
    @pytest.mark.parametrize(
        ("paths", "expected", "keys"),
        [
            ("$.data[*].id", [1, 2], ["id", "id"]),
            ("$.grid", [[1, 2], [3]], [0, 1]),
            ("$.grid[*]", [[1, 2], [3]], [0, 1]),
            ("$.grid[*][*]", [1, 2, 3], [0, 1, 0]),
            ("$.grid[-1]", [3], [0]),
            ("$.grid[0:1]", [[1, 2]], [0]),
            ("$.groups[*].items", [1, 2, 3], [0, 1, 0]),
            ("$.rates.*", [{"v": 1}, {"v": 2}], ["EUR", "GBP"]),
            ("$.rates[*]", [{"v": 1}, {"v": 2}], ["EUR", "GBP"]),
            ("$.days.*", [1, 2, 3], ["mon", "mon", "tue"]),
            ("$.one", [{"id": 9}], ["one"]),
            ("$.one[*]", [{"id": 9}], ["one"]),
            ("$.odata.items", [7], [0]),
            ("$.data[?(@.p > 1.2)].id", [2], ["id"]),
            ("$..items", [1, 2, 3], [0, 1, 0]),
            (["$.days.tue", "$.days.mon"], [3, 1, 2], [0, 0, 1]),
        ],
    )
    def test_rows_and_their_keys(self, paths, expected, keys):
        content = read(DOCUMENT, paths=paths)
        assert (records_of(content), keys_of(content), content.missing) == (expected, keys, [])
        assert (records_of(content), content.count, content.last) == (expected, len(expected), expected[-1])

    @pytest.mark.parametrize(
        "path", ["$.empty", "$.nothing", "$.nothing[*]", "$.empty[*].x", "$.data[?(@.p > 5)]", "$.empty[?(@.a)].x"]
    )
    def test_no_rows(self, path):
        assert rows(DOCUMENT, paths=path) == []

    @pytest.mark.parametrize(
        "path",
        [
            "$.dta",
            "$.dta[*]",
            "$.dta[?(@.p > 1)]",
            "$.data.id",
            "$.data[5]",
            "$.data[?(@.p > 1)].di",
            "$.groups[*].itms",
            "$.nests[*].inner[*].b",
            "$.nothing.items",
            "$.nothing[*].items",
            "$..itms",
        ],
    )
    def test_missing(self, path):
        content = read(DOCUMENT, paths=[path, "$.one"])
        assert (content.missing, content.count, content.document["one"]) == ([path], 1, {"id": 9})


TEXTS = st.text('a"\\[]{},: é\n', max_size=6)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["a", "b", '"]']), inner),
    max_leaves=30,
)


def outcome(text, path):
    try:
        content = read(text, JSON, paths=path)
    except ResponseError:
        return "refused"
    return records_of(content), keys_of(content), content.missing, content.document


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    TREES,
    st.sampled_from([None, 1]),
    st.sampled_from(["$", "$.a", "$[*].a", "$.*.*", "$[1]", "$..b"]),
    st.integers(4, 60),
    st.none() | st.integers(0, 200),
)
def test_streaming_gives_what_one_parse_gives(tree, indent, path, segment_bytes, lost_character):
    text = json.dumps(tree, indent=indent, ensure_ascii=False)
    if lost_character is not None:
        text = text[:lost_character] + text[lost_character + 1 :]
    expected = outcome(text, path)
    with streamed(segment_bytes):
        assert outcome(text, path) == expected


def test_large_body_keeps_what_stands_around_its_records():
    items = [{"id": i, "pad": "x" * 200} for i in range(25_000)]
    body = {"total": 25_000, "data": items, "by_id": {str(i): "y" * 200 for i in range(25_000)}, "next": {"at": "c2"}}
    content = read(json.dumps(body), paths="$.data")
    assert records_of(content) == items
    assert max(batch.size for batch in content.batches()) < 2 * spill.SEGMENT_BYTES
    assert content.document["data"] == [items[0], items[-1]]
    assert (content.document["total"], content.document["next"]) == (25_000, {"at": "c2"})


def test_record_past_the_limit(monkeypatch):
    for module in (spill, json_body):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1000)
    with streamed():
        with fails("one record", "`records`"):
            read(json.dumps({"data": list(range(1000))}))
        with fails("one record or value"):
            read(json.dumps(["x" * 5000]))


@pytest.mark.usefixtures("any_size")
class TestLines:
    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n \n"])
    def test_each_line_is_a_record(self, end):
        lines = ['{"a": "x\u2028y\x85"}', "[1, 2]", "null", '{"a": NaN}']
        assert rows(end.join(lines), JSONL) == [{"a": "x\u2028y\x85"}, [1, 2], None, {"a": "NaN"}]

    def test_path_is_looked_up_in_each_line(self):
        assert rows('{"result": {"a": 1}}\n{"result": [{"a": 2}]}\n', JSONL, paths="$.result") == [{"a": 1}, {"a": 2}]

    @pytest.mark.parametrize("bad", ['{"a": ', "1, 2", "1],[2", "[1\n2]"])
    def test_bad_line_is_named(self, bad):
        with fails("line 3", transient=True):
            read('{"a": 1234567890123}\n\n' + bad, JSONL)

    def test_no_lines(self):
        assert rows("", JSONL) == []


@pytest.mark.parametrize("chunk_bytes", [8, 200])
class TestLargeJsonLines:
    def test_same_values_as_in_a_small_body(self, chunk_bytes):
        lines = ['{"a": 1.50, "a": 1E2}', "", " [1, 2] ", "null", '"\\ud83d"', "NaN", "9" * 5000, '"\t"', "-0", "1e999"]
        lines.append("[" * MAX_NESTING + "]" * MAX_NESTING)
        body = "\r\n".join(lines)
        small = rows(body, JSONL)
        with streamed(chunk_bytes):
            assert rows(body, JSONL) == small
            assert rows("\n \n", JSONL) == []

    @pytest.mark.parametrize(
        "bad", ['{"a": ', "1, 2", "1],[2", "[1\n2]", '"\\x"', '"\\u12"', "01", "1.", "[1,]", "tru"]
    )
    def test_bad_line_fails_before_any_record_is_used(self, chunk_bytes, bad):
        with streamed(chunk_bytes), fails("line 3", transient=True):
            read('{"a": 1}\n\n' + bad + "\n1" * 300, JSONL)

    @pytest.mark.parametrize("depth", [MAX_NESTING + 1, 50_000])
    def test_nesting(self, chunk_bytes, depth):
        with streamed(chunk_bytes * 100), fails("nest"):
            read("[" * depth + "]" * depth, JSONL)
