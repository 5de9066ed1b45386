"""The routes of the preview page: list connections, preview an endpoint, and apply choices to its sample."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ..engine.auth.secrets import secrets_of
from ..engine.common.digests import digest
from ..engine.common.json_values import encode
from ..engine.http.redaction import Redactor
from ..engine.preview.choices import Choice
from ..engine.preview.destination import DestinationChoice
from ..engine.preview.kept_sample import KeptSample
from ..engine.preview.patience import DEFAULT_SECONDS
from ..engine.preview.shown import show
from ..engine.preview.user_input import read_interval, read_parent
from .access import Editor, editable_connections, hook_for
from .cancelling import Cancel
from .preview_form import FormText, PreviewForm, hide_in_texts

router = APIRouter()


class ChoicesForm(BaseModel):
    conn_id: FormText
    sample: Annotated[str, Field(max_length=30_000_000)]
    columns: Annotated[list[Choice], Field(max_length=5000)] = []
    name: FormText = ""
    to: DestinationChoice = DestinationChoice()


class KeepForm(BaseModel):
    request: PreviewForm
    to: DestinationChoice


@router.get("/connections")
def connections(user: Editor) -> list[str]:
    return editable_connections(user)


@router.post("/preview")
def preview_endpoint(form: PreviewForm, user: Editor, cancel: Cancel) -> Response:
    found = cancel.watch(hook_for(user, form.conn_id)).preview(
        form.endpoint(),
        parent=read_parent(form.parent.splitlines()),
        interval=read_interval(form.start, form.end),
        pages=form.pages,
        own_origins_only=True,
        time_limit=form.time_limit or DEFAULT_SECONDS,
    )
    plain, records = found.plain(), found.fields.get("records", "$")
    shown = {name: plain[name] for name in ("record_paths", "pages", "has_more_pages")}
    shown["notes"] = [asdict(note) for note in found.notes if not note.is_about_choices]
    shown["records"], shown["sample"] = records, found.pack_sample()
    # Choices belong to a list, whatever its parameters.
    shown["list_id"] = digest([form.conn_id, found.fields["path"].partition("?")[0].strip("/"), records]).hex()
    return Response(encode(shown), media_type="application/json")


@router.post("/code")
def apply_choices(form: ChoicesForm, user: Editor) -> Response:
    """The table that the choices make of the sample, and the code that loads it. No call is made to the API."""
    hook_for(user, form.conn_id)
    shown = show(KeptSample.unpack(form.sample), form.conn_id, form.columns, form.name, form.to)
    return Response(encode(shown), media_type="application/json")


@router.post("/keepable")
def keepable(form: KeepForm, user: Editor) -> dict[str, Any]:
    """What the browser may keep of the page's fields. Only the server knows what is secret."""
    redactor = Redactor()
    for secret in secrets_of(hook_for(user, form.request.conn_id).settings):
        redactor.add(secret)
    redact = redactor.redact
    return {"request": form.request.without_secrets(redact), "to": hide_in_texts(asdict(form.to), redact)}
