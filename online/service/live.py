"""The live page, and the pictures that it asks for."""

import gzip
import hashlib
import time
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from online.export.history import LIVE
from online.export.html import as_json, page
from online.export.pages.listing import Listing
from online.export.pages.picture import Picture
from online.export.recording import RecordingFleet
from online.service.bodies import MAX_PAGE
from online.tracking.fleet.roster import MAX_KEY

NAMED = 3  # streams in the summary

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
    """The list, and the picture of one stream: by default the worst that matches. One that is gone has none."""
    began, fleet = time.thread_time(), request.app.state.store.state.fleet
    listing = Listing(fleet, LIVE.horizon)
    ranking = listing.ranking
    found = ranking[listing.view.matching(search)[ranking]]
    if stream is None and len(ranking):
        stream = listing.view.keys[found[0] if len(found) else ranking[0]]
    answer = {
        "streams": [listing.row(slot) for slot in found[:limit].tolist()],
        "total": len(found),
        "worst": [listing.row(slot) for slot in ranking[:NAMED].tolist()],
        "standings": listing.standings(),
        "picture": None if stream is None else _picture(fleet, stream),
        "needsToken": "authorization" in request.headers,
        "seconds": time.thread_time() - began,
    }
    return Response(as_json(answer), media_type="application/json", headers={"cache-control": "no-store"})


def _picture(fleet: RecordingFleet, key: str) -> dict[str, Any] | None:
    with fleet.lock:
        if key not in fleet:
            return None
        fleet.look_at(key)
        picture = Picture(fleet, key, by_clock=True)
    return picture.brief() | picture.detail(close_up=True)
