"""Every row of servers that we did not write."""

import pytest

from airflow_provider_restingest import Cursor, Endpoint, Files, NextUrl, Offset, PageNumber
from tests.support.api import hook, read_table, refused

DEMO = {"login": "demo", "password": "demo"}


def load(url, connection, folder, **settings):
    summary = hook(url, connection).ingest(Endpoint(name="t", **settings), Files(url=str(folder), mode="overwrite"))
    return summary, read_table(folder / "t")


@pytest.mark.parametrize(
    ("path", "paginate"),
    [
        ("page/orders/", PageNumber(start=1, size=200, size_param="page_size")),
        ("page/orders/", PageNumber(start=1, size=200, size_param="page_size", total="$.count")),
        ("offset/orders/", Offset(size=200)),
        ("offset/orders/", Offset(size=200, total="$.count")),
        ("cursor/orders/?page_size=200", NextUrl(next="$.next")),
    ],
)
def test_django_rest_framework_under_its_silent_cap(drf, tmp_path, path, paginate):
    _, table = load(drf, DEMO, tmp_path, path=path, records="$.results", paginate=paginate)
    assert table["id"].to_pylist() == list(range(1, 1051))
    assert table["detail.ship.zip"][0].as_py() == "00001"


def test_throttled_by_the_server(drf, tmp_path):
    paginate = PageNumber(start=1, size=50, size_param="page_size", total="$.count")
    where = {"updated_at__lt": "2024-01-07T00:00:00Z"}
    summary, table = load(
        drf,
        {**DEMO, "retries": 8},
        tmp_path,
        path="throttled/orders/",
        params=where,
        records="$.results",
        paginate=paginate,
    )
    assert table["id"].to_pylist() == list(range(1, 432))
    assert summary.requests == 2 * 9 + summary.retries  # each page is read twice


def test_forgotten_paginate(drf, tmp_path):
    with refused("PaginationError", "NextUrl(next='$.next')"):
        load(drf, DEMO, tmp_path, path="page/orders/", records="$.results")


def test_orders_of_each_customer(drf, tmp_path):
    paged = {"records": "$.results", "paginate": NextUrl(next="$.next"), "key": "id"}
    customers = Endpoint(name="customers", path="page/customers/", **paged)
    _, table = load(drf, DEMO, tmp_path, path="page/customers/{parent.id}/orders/", parent=customers, **paged)
    assert sorted(table["id"].to_pylist()) == list(range(1, 1051))
    assert table["_parent_id"].equals(table["customer"])


@pytest.mark.parametrize("paginate", [Cursor(next="$.next", param="_next"), NextUrl(next="$.next_url"), "link_header"])
def test_datasette(datasette, tmp_path, paginate):
    params = {"_shape": "objects", "_size": 400}
    connection = {"password": "demo-token"}
    _, table = load(
        datasette, connection, tmp_path, path="shop/orders.json", params=params, records="$.rows", paginate=paginate
    )
    assert table["id"].to_pylist() == list(range(1, 2501))
