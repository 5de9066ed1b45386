"""`transform`, and the declared forms of its commonest uses."""

import logging
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from airflow_provider_restingest import Endpoint
from tests.engine.load.support import WATERMARK, WINDOWED, at, day
from tests.support.api import Reply, records, refused

OFFSET = {"records": "$.data", "paginate": {"type": "offset", "size": 3, "total": "$.total"}}


def doubled(record):
    return [{**record, "copy": number} for number in range(2)]


def paged(rows):
    return lambda request: {"data": rows[int(request.query["offset"]) :][:3], "total": len(rows)}


class TestTransform:
    def test_maps_drops_and_multiplies_without_upsetting_the_paging(self, serve):
        def split(record):
            return None if record["id"] < 6 else {"part": 60} if record["id"] == 6 else [{"part": record["id"]}] * 2

        rows = serve(paged(records(0, 9))).rows(transform=split, **OFFSET)
        assert [row["part"] for row in rows] == [60, 7, 7, 8, 8]

    def test_key_is_that_of_the_results(self, serve):
        """A field of the same name, which the records share, must not make them look like repeats."""
        api = serve(paged([{"n": 1, "text": f"t{number}"} for number in range(9)]))
        assert len(api.rows(transform=lambda record: {"n": record["text"]}, key="n", **OFFSET)) == 9

    @pytest.mark.parametrize("mode", ["append", "overwrite", "merge"])
    @pytest.mark.parametrize("ids", ["123123124", "112233445", "123144556"])
    @pytest.mark.parametrize("paginate", [{}, {"total": None}, {"type": "cursor", "next": "$.next", "param": "offset"}])
    def test_records_may_share_an_id_that_is_not_the_key(self, serve, db, mode, ids, paginate):
        def respond(request):
            start = int(request.query.get("offset", 0))
            page = {"data": [{"id": id, "n": n} for n, id in enumerate(ids)][start : start + 3]}
            return page | ({"total": 9, "next": start + 3 if start < 6 else None} if "next" in paginate else total)

        total = {} if "total" in paginate else {"total": 9}
        paginate = {"total": "$.total", **paginate} if "next" in paginate else OFFSET["paginate"] | paginate
        settings = {"records": "$.data", "paginate": paginate, "key": "id", "to": db.to(mode)}
        serve(respond).ingest(transform=lambda record: {"id": record["n"]}, **settings)
        assert db("select id from t order by id") == [(number,) for number in range(9)]

    def test_a_record_that_moves_and_changes_is_loaded_once(self, serve):
        rows = [{"id": number, "seen": 0} for number in range(9)]

        def respond(request):
            if request.number == 2:
                rows.append({**rows.pop(0), "seen": 1})
            return paged(rows)(request)

        settings = {"connection": {"concurrency": 1}, "key": "id", **OFFSET}
        assert serve(respond).ids(transform=lambda record: record, **settings) == list(range(9))

    def test_a_date_made_from_xml_is_a_date(self, serve):
        api = serve(Reply(b"<all><i><id>1</id></i></all>", type="text/xml"))
        made = {"id": 1, "day": date(2024, 3, 1), "at": day(2), "price": 1.5, "ok": True}
        assert api.rows(records="$.all.i", transform=lambda record: made) == [made]

    def test_numbers_and_dates_stay_exact(self, serve):
        def more(record):
            assert record == {"a": 0.1, "b": Decimal("0.12345678901234567890"), "c": 2**70}
            return {**record, "day": date(2024, 3, 1), "at": day(2), "odd": float("nan"), 7: (1.5, Decimal("1.10"))}

        [row] = serve(Reply(b'[{"a": 0.1, "b": 0.12345678901234567890, "c": %d}]' % 2**70)).rows(transform=more)
        exact = {"a": 0.1, "b": Decimal("0.12345678901234567890"), "c": 2**70}
        assert row == {**exact, "day": date(2024, 3, 1), "at": day(2), "odd": "NaN", "7": "[1.5,1.10]"}

    def test_by_name_and_in_records(self, serve):
        endpoint = {"name": "t", "path": "items", "transform": f"{__name__}:doubled", "where": [("copy", "=", 1)]}
        assert list(serve(records(0, 1)).hook().records(endpoint)) == [{**records(0, 1)[0], "copy": 1}]

    def test_of_text_and_xml(self, serve):
        as_csv = serve(Reply(b"id\n1\n", type="text/csv"))
        as_xml = serve(Reply(b"<all><i><id>1</id></i></all>", type="text/xml"))
        expected = [{"id": "1", "copy": 0}, {"id": "1", "copy": 1}]
        assert as_csv.rows(transform=doubled) == as_xml.rows(transform=doubled, records="$.all.i") == expected

    def test_results_keep_the_key_that_their_record_stood_under(self, serve):
        settings = {"records": "$.*", "columns": {"code": "~", "copy": "$.copy"}}
        rows = serve({"a": {"v": 1}, "b": {"v": 2}}).rows(transform=doubled, **settings)
        assert [row["code"] for row in rows] == ["a", "a", "b", "b"]

    @pytest.mark.parametrize(
        ("function", "words"),
        [
            (lambda record: record["nope"], "KeyError"),
            (lambda record: "text", "returned str"),
            (lambda record: {"a": object()}, "object"),
            (lambda record: {1: "a", "1": "b"}, "the same as text"),
            (lambda record: record.update(me=record) or record, "holds itself"),
        ],
    )
    def test_failure_names_the_setting_and_the_page(self, serve, function, words):
        with refused("DataError", "`transform`", "page 1", words):
            serve(records(0, 1)).ingest(transform=function)

    def test_may_drop_every_record_as_where_does(self, serve, db):
        api = serve(records(0, 2))
        api.ingest(to=db.to("overwrite"))
        api.ingest(to=db.to("overwrite"), transform=lambda record: None)
        assert db("select count(*) from t") == [(0,)]

    def test_comes_before_tombstones(self, serve, db):
        rows = [{"id": 1, "op": "put"}, {"id": 2, "op": "put"}]
        settings = {"to": db.to("merge"), "key": "id", "deleted": {"path": "$.gone"}}
        api = serve(rows)
        for op in ("put", "delete"):
            rows[1]["op"] = op
            api.ingest(transform=lambda record: {"id": record["id"], "gone": record["op"] == "delete"}, **settings)
        assert db("select id from t") == [(1,)]


@pytest.mark.parametrize("change", [{"exclude": ["note"]}, {"transform": doubled}], ids=["exclude", "transform"])
def test_a_change_under_a_watermark_append_needs_a_refresh(serve, change):
    api = serve([{"id": 1, "at": at(1), "note": "x"}])
    api.ingest(**WATERMARK)
    with refused("ConfigError", *change, "full refresh"):
        api.ingest(**WATERMARK, **change)
    rows = api.rows(**WATERMARK, **change, full_refresh=True)
    assert rows == api.rows(**WATERMARK, **change)
    assert ("note" in rows[0]) == ("transform" in change)


class TestExclude:
    RECORD = {
        "id": 1,
        "user": {"name": "a", "email": "a@example.com", "html_url": "u"},
        "links": {"self": "s"},
        "lines": [{"sku": "x", "cost": 1}],
    }

    def test_names_wildcards_and_arrays(self, serve):
        api = serve([self.RECORD, {"id": 2, "user": None, "links": None}])
        rows = api.rows(exclude=["user.email", "links.*", "*_url", "lines.cost"])
        assert rows == [
            {"id": 1, "user.name": "a", "lines": '[{"sku":"x"}]'},
            {"id": 2, "user.name": None, "lines": None},
        ]

    @pytest.mark.parametrize("columns", [None, ["id", "user"], {"id": "$.id", "user": "$.user"}])
    def test_is_in_no_stored_file(self, serve, columns):
        api = serve([self.RECORD])
        to = {"type": "files", "url": str(api.folder), "mode": "merge", "format": "jsonl"}
        api.ingest(to=to, key="id", columns=columns, child_tables=["lines"], exclude=["user.email", "lines.cost"])
        stored = b"".join(file.read_bytes() for file in api.folder.rglob("*.jsonl"))
        assert b"sku" in stored and b"name" in stored
        assert b"email" not in stored and b"cost" not in stored

    def test_where_may_test_it(self, serve):
        api = serve([{"id": 1, "role": "staff"}, {"id": 2, "role": "guest"}])
        assert api.rows(exclude="role", where=[("role", "=", "guest")]) == [{"id": 2}]

    @pytest.mark.parametrize("columns", [None, ["id", "lines"]])
    def test_where_may_test_it_in_an_exploded_array(self, serve, columns):
        api = serve([{"id": 1, "lines": [{"sku": "a", "cost": 1}, {"sku": "b", "cost": 9}]}])
        settings = {"columns": columns, "explode": "lines", "exclude": "lines.cost"}
        assert api.rows(where=[("lines.cost", ">", 5)], **settings) == [{"id": 1, "lines.sku": "b"}]

    def test_a_change_in_it_is_no_new_version(self, serve, db):
        api = serve(lambda request: [{"id": 1, "views": request.number}])
        assert [api.ingest(to=db.to("merge"), key="id", exclude="views").updated for _ in range(2)] == [0, 0]

    @pytest.mark.parametrize("count", [0, 2, 20_000])
    def test_of_text(self, serve, count):
        api = serve(Reply(b"id,email\n" + b"1,a@example.com\n" * count, type="text/csv"))
        api.ingest(exclude="email")
        assert (api.table().column_names, len(api.table())) == (["id"], count)

    def test_of_xml(self, serve):
        api = serve(Reply(b"<all><i><id>1</id><email>a</email></i></all>", type="text/xml"))
        assert api.rows(records="$.all.i", exclude="email") == [{"id": "1"}]

    def test_a_name_that_means_nothing_is_pointed_out(self, serve, caplog):
        with caplog.at_level(logging.WARNING):
            serve([self.RECORD]).ingest(exclude=["user.emial", "links"])
        assert "'user.emial'" in caplog.text and "has 'links'" not in caplog.text

    @pytest.mark.parametrize(
        ("name", "field"), [("user.Email", "user.email"), ("*url", "avatarUrl"), ("cards.card_no", "cards.cardNo")]
    )
    def test_a_name_in_another_spelling_is_refused(self, serve, name, field):
        api = serve([{"id": 1, "user": {"email": "a"}, "avatarUrl": "b", "cards": [{"cardNo": "c"}]}])
        with refused("DataError", repr(field), "would be stored"):
            api.ingest(exclude=name, key="id", child_tables=["cards"])

    @pytest.mark.parametrize("name", ["password", "pasword", "user.pasword"])
    def test_a_near_miss_of_a_secret_is_refused(self, serve, name):
        api = serve([{"id": 1, "user": {"password": "hunter2"}}])
        with refused("DataError", "'user.password' would be stored"):
            api.ingest(exclude=name)

    def test_other_fields_are_no_near_miss(self, serve):
        api = serve([{"has_password": True, "is_secret": False, "token": "ETH"}])
        assert api.ingest(exclude=["password", "secret", "wallet.token"]).rows == 1

    def test_of_the_key(self):
        with refused("ConfigError", "exclude", "'user.id'"):
            Endpoint(name="t", path="t", key="user.id", exclude="user")


class TestConstants:
    def test_take_a_parents_values_and_the_slice(self, serve):
        constants = {"post": "{parent.title}", "stars": "{parent.stars}", "day": "on {window.start:MM-DD}"}
        parent = [{"id": 1, "title": "Hello", "stars": None}]
        settings = {"path": "p/{parent.id}", "parent": parent, "window": {"type": "interval", "step": "1d"}}
        api = serve([{"n": 1}])
        rows = api.rows(constants=constants, key="n", interval=(day(1), day(3)), **settings, **WINDOWED)
        assert rows == [{"n": 1, "_parent_id": 1, "post": "Hello", "stars": None, "day": f"on 03-0{n}"} for n in (1, 2)]

    def test_a_child_has_its_parents_window(self, serve):
        parent = {"name": "p", "path": "p", **WINDOWED}
        settings = {"path": "p/{parent.id}", "parent": parent, "constants": {"to": "{window.end:DD}"}}
        assert serve([{"id": 1}]).rows(interval=(day(1), day(3)), **settings)[0]["to"] == "03"

    def test_a_new_value_is_no_new_row_under_a_watermark(self, serve):
        api = serve([{"id": 1, "at": at(1)}])
        for _ in range(2):
            rows = api.rows(**WATERMARK, constants={"since": "{window.start}", "seen": "{now:x}"})
        assert len(rows) == 1
        assert abs(int(rows[0]["seen"]) / 1000 - datetime.now(UTC).timestamp()) < 3600

    def test_in_the_key_keep_each_days_rows(self, serve, db):
        api = serve([{"id": 1}])
        for first in (1, 2, 1):
            settings = {"constants": {"day": "{window.start:DD}"}, "key": ["day", "id"], **WINDOWED}
            api.ingest(to=db.to("merge"), interval=(day(first), day(first + 1)), **settings)
        assert db("select day from t order by day") == [("01",), ("02",)]

    @pytest.mark.parametrize("sender", ["parent", "nobody"])
    def test_a_time_in_a_childs_key_keeps_the_rows_of_other_times(self, serve, db, sender):
        api = serve([{"id": 1}])
        parent = {"name": "p", "path": "p", "key": "id", **(WINDOWED if sender == "parent" else {})}
        constants = {"taken": "{window.start:DD}" if sender == "parent" else "{now:x}"}
        settings = {"path": "p/{parent.id}", "parent": parent, "constants": constants, "key": ["taken", "id"]}
        for first in (1, 2):
            api.ingest(to=db.to("merge"), interval=(day(first), day(first + 1)), **settings)
        assert db("select count(*) from t") == [(2,)]

    @pytest.mark.parametrize(
        ("constant", "words"),
        [("{parent.token}", "secret"), ("{window.start}", "needs a window"), ("{parnet.id}", "Did you mean")],
    )
    def test_refused(self, constant, words):
        with refused("ConfigError", words):
            Endpoint(name="t", path="p/{parent.id}", parent=[], constants={"c": constant})


class TestFirstPageOfAList:
    LINES = [{"sku": "a"}]

    @pytest.mark.parametrize(
        ("record", "name", "flag"),
        [
            ({"lines": {"data": LINES, "has_more": True}}, "lines.data", "lines.has_more"),
            (
                {"lines": {"nodes": LINES, "pageInfo": {"hasNextPage": True}}},
                "lines.nodes",
                "lines.pageInfo.hasNextPage",
            ),
            ({"Lines": {"records": LINES, "nextRecordsUrl": "/query/01g"}}, "Lines.records", "Lines.nextRecordsUrl"),
            ({"likes": {"data": LINES, "paging": {"next": "https://a.example/2"}}}, "likes.data", "likes.paging.next"),
            ({"f": {"c": {"comments": LINES, "maxResults": 1, "total": 9}}}, "f.c.comments", "f.c.total"),
            ({"lines": {"nodes": LINES, "totalCount": 9}}, "lines.nodes", "lines.totalCount"),
            ({"lines": LINES, "has_more_lines": True}, "lines", "has_more_lines"),
            ({"lines": LINES, "lines@odata.nextLink": "https://a.example/2"}, "lines", "lines@odata.nextLink"),
        ],
    )
    @pytest.mark.parametrize("setting", ["child_tables", "explode", "all", "unselected"])
    def test_is_refused_unless_the_flag_is_excluded(self, serve, record, name, flag, setting):
        settings = {
            "all": {"explode": "all"},
            "unselected": {"child_tables": [name], "columns": ["id"]},
        }.get(setting, {setting: [name]})
        api = serve([{"id": 1, **record}])
        with refused("PaginationError", repr(name), "Endpoint(", f"exclude=[{flag!r}]"):
            api.ingest(key="id", **settings)
        assert api.ingest(key="id", exclude=[flag], **settings).rows == 1

    def test_link_beside_a_named_list_is_about_something_else(self, serve):
        api = serve([{"id": 1, "post": {"tags": self.LINES, "next": "https://a.example/posts/2"}}])
        assert api.ingest(key="id", child_tables=["post.tags"]).rows == 1

    def test_is_found_late_in_a_long_load_and_within_an_array(self, serve):
        def invoice(number):
            return {"id": number, "lines": [{"parts": {"data": self.LINES, "has_more": number == 9000}}]}

        with refused("PaginationError", "'lines.parts.has_more'"):
            serve(list(map(invoice, range(9001)))).ingest(key="id", child_tables=["lines", "lines.parts.data"])

    def test_other_flags_say_nothing_of_the_list(self, serve):
        for lines in ({"data": self.LINES, "total": 120}, {"data": self.LINES, "total": len(self.LINES), "offset": 0}):
            assert serve([{"id": 1, "lines": lines}]).ingest(key="id", child_tables=["lines.data"]).rows == 1
        record = {"id": 1, "truncated": True, "done": False, "user": {"has_more": True}, "tags": ["a"]}
        record["lines"] = {"data": self.LINES, "has_more": False}
        assert serve([record]).ingest(key="id", child_tables=["tags", "lines.data"]).rows == 1

    @pytest.mark.parametrize("setting", [{"explode": "issues.nodes"}, {"child_tables": "issues.nodes", "key": "n"}])
    def test_the_list_that_the_paginator_walks_is_whole(self, serve, setting):
        def respond(request):
            number = int(request.query.get("after", 0))
            issues = {"nodes": [{"id": number}], "pageInfo": {"hasNextPage": number < 2, "endCursor": number + 1}}
            issues["totalCount"] = 3
            return {"repo": {"n": number, "issues": issues}}

        info = "$.repo.issues.pageInfo"
        paginate = {"type": "cursor", "next": f"{info}.endCursor", "param": "after", "has_more": f"{info}.hasNextPage"}
        assert serve(respond).ingest(records="$.repo", paginate=paginate, **setting).rows == 3

    def test_the_list_whose_pages_the_paginator_counts_is_whole(self, serve):
        api = serve(lambda r: {"data": {"items": [{"id": r.query["page"]}], "per_page": 1, "total": 3, "pages": 3}})
        paginate = {"type": "page", "start": 1, "total_pages": "$.data.pages"}
        assert api.ingest(records="$", explode="data.items", paginate=paginate).rows == 3
