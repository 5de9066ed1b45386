"""No secret can be read in the destination's staging, and the tasks that need it still get it."""

import io

import pytest

from airflow_provider_restingest import Files
from airflow_provider_restingest.engine.destinations.files import open_files
from airflow_provider_restingest.engine.extract.encrypted_staging import EncryptedStaging
from airflow_provider_restingest.engine.http.redaction import Redactor
from airflow_provider_restingest.engine.http.response import CHUNK_BYTES
from airflow_provider_restingest.hooks import variables
from tests.engine.test_fanout import Tasks
from tests.support.api import Reply, records, refused

SECRET = "s3cr3tOfTheStaging"


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_parents_tokens(serve):
    api = serve(records(0, 1))
    tasks = Tasks(api, parent=[{"id": 1, "token": SECRET}], params={"access_token": "{parent.token}"})
    tasks.fetch(tasks.plan())
    assert api.requests[0].query["access_token"] == SECRET and SECRET.encode() not in stored(api.folder)
    assert tasks.commit().rows == 1


@pytest.mark.parametrize("was_fetched", [True, False])
def test_key_that_is_lost_between_the_tasks(serve, monkeypatch, was_fetched):
    tasks = Tasks(serve(records(0, 1)), parent=[{"id": 1, "token": SECRET}], params={"access_token": "{parent.token}"})
    batches = tasks.plan()
    if was_fetched:
        tasks.fetch(batches)
    monkeypatch.setattr(variables, "staging_key", lambda settings: b"another key".ljust(32))
    tasks.fetch(batches)
    with refused("LoadError", "Clear the plan task"):
        tasks.commit()
    tasks.fetch(tasks.plan())
    assert tasks.commit().rows == 1


def test_echoed_key_in_a_checkpoint(serve):
    def respond(request):
        page = int(request.query["page"])
        if 13 <= request.number <= 15:
            return Reply({}, 503)
        return [{"id": page, "self": request.target}] if page < 15 else []

    api = serve(respond)
    settings = {"connection": {"secret_params": {"k": SECRET}}, "paginate": {"type": "page", "start": 0}, "run_id": "r"}
    with refused("ResponseError", "503"):
        api.ingest(**settings)
    assert SECRET.encode() not in stored(api.folder)
    assert api.ids(**settings) == list(range(15)) and api.requests[15].query["page"] == "11"


@pytest.mark.parametrize("before", [0, CHUNK_BYTES - 5])
def test_only_a_file_with_a_secret_needs_the_key(tmp_path, before):
    redactor, files = Redactor(), open_files(Files(url=str(tmp_path), mode="append"), tmp_path).staging
    redactor.add(SECRET)
    ours, others = (EncryptedStaging(files, lambda key=key: key * 32, [], redactor) for key in (b"a", b"b"))
    content = bytes(before) + SECRET.encode()
    ours.put_rows("a/secret", io.BytesIO(content))
    ours.put_rows("a/plain", io.BytesIO(b"rows"))
    with ours.get("a/secret") as secret, others.get("a/plain") as plain:
        assert (secret.read(), plain.read(), others.get("a/secret")) == (content, b"rows", None)


@pytest.mark.parametrize(
    ("connection", "goes_on"),
    [
        ({}, False),
        ({"headers": {"Accept": "application/json"}}, False),
        ({"auth_type": "none", "login": "ann"}, False),
        ({"password": 'the "connection" has a secret'}, True),
    ],
)
def test_script_with_no_database_is_run_again(serve, monkeypatch, connection, goes_on):
    """What another process can decrypt with no secret of the connection, anyone can."""
    monkeypatch.setattr(variables, "shared_variables", lambda: None)
    api = serve(lambda request: Reply({}, 503) if 13 <= request.number <= 15 else [{"id": request.query["n"]}])
    parents = [{"id": n, "token": f"{SECRET}{n}"} for n in range(15)]
    settings = {"connection": connection | {"concurrency": 1}, "parent": parents, "run_id": "r"}
    settings["params"] = {"n": "{parent.id}", "access_token": "{parent.token}"}
    with refused("ResponseError", "503"):
        api.ingest(**settings)
    assert SECRET.encode() not in stored(api.folder)
    monkeypatch.setattr(variables, "_KEY_OF_THIS_PROCESS", b"of another process".ljust(32), raising=False)
    assert api.ingest(**settings).rows == 15
    assert api.requests[15].query["n"] == ("12" if goes_on else "0")
