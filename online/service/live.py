"""The live page, and the pictures that it asks for."""

import gzip
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from online.export.html import as_json, page
from online.export.picture import picture_of
from online.service.bodies import MAX_PAGE
from online.tracking.fleet.overview import overview
from online.tracking.fleet.roster import MAX_KEY

# These serve only the page, and change with it.
router = APIRouter(include_in_schema=False)


@cache
def _document() -> tuple[bytes, bytes, str]:
    plain = page("live", Path(__file__).with_name("live.js"), live=True).encode()
    return plain, gzip.compress(plain, 5), f'W/"{hashlib.sha256(plain).hexdigest()[:16]}"'


@router.get("/")
def live_page(request: Request) -> Response:
    plain, packed, tag = _document()
    headers = {"etag": tag, "cache-control": "private, no-cache", "vary": "accept-encoding"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return HTMLResponse(packed, headers=headers | {"content-encoding": "gzip"})
    return HTMLResponse(plain, headers=headers)


@router.get("/live")
def live_view(
    request: Request,
    stream: Annotated[str | None, Query(max_length=MAX_KEY)] = None,
    search: Annotated[str, Query(max_length=MAX_KEY)] = "",
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
) -> Response:
    """The list, and the picture of one stream: by default the worst. A stream that is gone has none."""
    fleet = request.app.state.store.state.fleet
    view = overview(fleet)
    if stream is None and view.keys:
        stream = view.keys[view.ranking[0]]
    answer: dict[str, Any] = view.page(0, limit, search).model_dump() | {"statuses": view.statuses()}
    answer["picture"] = None
    with suppress(KeyError):
        answer["picture"] = None if stream is None else picture_of(fleet, stream)
    return Response(as_json(answer), media_type="application/json", headers={"cache-control": "no-store"})
