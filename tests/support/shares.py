"""Keeps the suite short as stores are added: a slow store runs only a share of the tests that all stores have.

`--every-store` runs them all. Without it:

- the QUICK stores run every test;
- any other store runs one in SHARE of each file's tests, always the same ones;
- a test runs on all its stores if it is marked `every_store`, as the store contract is, or if none of them is quick.

`--few-cases` is for a second run of the tests. Each runs only one in SHARE of its cases, and at least one.
"""

import zlib
from collections import defaultdict

import pytest

STORE_FIXTURES = ("target", "sink")
QUICK = ("memory", "disk", "folder", "jsonl", "sqlite")
SHARE = 5


def pytest_addoption(parser):
    parser.addoption("--every-store", action="store_true", help="run every test on every store, not a share of them")
    parser.addoption("--few-cases", action="store_true", help="run a share of each test's cases")


def pytest_configure(config):
    config.addinivalue_line("markers", "every_store: runs on each of its stores, even without --every-store")


def store_of(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return next((parameters[name] for name in STORE_FIXTURES if name in parameters), None)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("every_store"):
        keep_a_share(config, items, on_slow_stores(items))  # before -k, so that the share is the same with it
    yield
    if config.getoption("few_cases"):
        cases = defaultdict(list)
        for item in items:
            cases[item.function].append(item)
        keep_a_share(config, items, cases.values())


def on_slow_stores(items):
    has_quick_store = {item.function for item in items if store_of(item) in QUICK}
    shared = defaultdict(list)
    for item in items:
        is_slow = store_of(item) not in (None, *QUICK)
        if is_slow and item.function in has_quick_store and not item.get_closest_marker("every_store"):
            shared[item.path, store_of(item)].append(item)
    return shared.values()


def keep_a_share(config, items, groups):
    left_out = set()
    for tests in groups:
        tests.sort(key=lambda item: zlib.crc32(item.name.encode()))  # the name has the store, so each gets other tests
        left_out.update(set(tests) - set(tests[::SHARE]))
    config.hook.pytest_deselected(items=[item for item in items if item in left_out])
    items[:] = [item for item in items if item not in left_out]
