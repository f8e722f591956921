"""The routes that only read. They are plain functions, so FastAPI runs them in threads beside the event loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.convertors import PathConvertor, register_url_convertor

from online.events.schema import describe
from online.export import runbooks
from online.service import live
from online.service.bodies import MAX_PAGE, Problem, Refusal, missing, refuse_unknown
from online.service.openapi import describe_commands
from online.storage.store import Store
from online.tracking.alerts.model import Alert
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import Page, overview
from online.tracking.fleet.roster import MAX_KEY
from online.tracking.report.report import Report
from online.tracking.status import Status


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # a key may hold slashes and newlines


register_url_convertor("text", _AnyText())


async def _fleet(request: Request) -> Fleet:
    return request.app.state.store.state.fleet


async def _known_parameters(request: Request) -> None:
    if request.scope["path"].startswith("/v1/"):
        known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
        refuse_unknown(request.query_params, known)


SNAPSHOTS_AT_ONCE = 2  # each takes a few copies of a stream while it is made

ServedFleet = Annotated[Fleet, Depends(_fleet)]
_MISSING: dict[int | str, Any] = {404: {"model": Problem, "description": "There is no such stream."}}
router = APIRouter(
    dependencies=[Depends(_known_parameters)],
    responses={422: {"model": Problem, "description": "The request is wrong."}},
)


@contextmanager
def existing(key: str) -> Iterator[None]:
    try:
        yield
    except KeyError:
        raise missing(key) from None


@router.get("/v1/streams", tags=["streams"], summary="List the streams, worst first")
def streams(
    fleet: ServedFleet,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    search: Annotated[str, Query(max_length=MAX_KEY)] = "",
    status: Status | None = None,
) -> Page:
    return overview(fleet).page(offset, limit, search, status)


@router.get("/v1/streams/{key:text}", tags=["streams"], summary="A stream's report", responses=_MISSING)
def report(fleet: ServedFleet, key: str) -> Report:
    with existing(key):
        return fleet.report(key)


@router.get("/v1/alerts/{key:text}", tags=["streams"], summary="A stream's latest alerts", responses=_MISSING)
def alerts(fleet: ServedFleet, key: str) -> list[Alert]:
    with existing(key):
        return fleet.alerts(key)


@router.get(
    "/v1/snapshots/{key:text}",
    tags=["streams"],
    summary="A stream's state, which Fleet.load reads",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}} | _MISSING,
)
async def snapshot(request: Request, fleet: ServedFleet, key: str) -> Response:
    async with request.app.state.snapshots:
        with existing(key):
            state = await asyncio.to_thread(lambda: fleet.extract(key).to_bytes())
    return Response(state, media_type="application/zip")


@router.get(
    "/metrics",
    tags=["operations"],
    summary="Prometheus metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def metrics(request: Request) -> Response:
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.registry), media_type=media_type)


@router.get(
    "/runbooks", tags=["operations"], summary="What to do about each alert", response_class=HTMLResponse
)
def runbook() -> str:
    return runbooks.page()


@router.get("/healthz", tags=["operations"], summary="The process answers")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@router.get(
    "/readyz",
    tags=["operations"],
    summary="Events are being accepted",
    responses={503: {"model": Problem, "description": "The state cannot be saved."}},
)
async def readyz(request: Request) -> dict[str, str]:
    if fault := request.app.state.store.fault:
        raise Refusal(503, f"the state cannot be saved ({fault})")
    return {"status": "ready"}


async def _explain(request: Request, error: Any) -> JSONResponse:
    return JSONResponse({"detail": "; ".join(describe(f["loc"][1:], f["msg"]) for f in error.errors())}, 422)


async def _no_route(request: Request, error: Any) -> JSONResponse:
    detail = f"there is no route {request.method} {request.scope['path']!r:.100}; /docs lists the routes"
    return JSONResponse({"detail": detail}, error.status_code, error.headers)


async def _refuse(request: Request, refusal: Any) -> JSONResponse:
    return JSONResponse(refusal.body, refusal.status)


def create_app(store: Store, registry: CollectorRegistry) -> FastAPI:
    app = FastAPIOffline(
        title="online",
        version="1",
        summary="Streaming prediction with a live account of how much of the loss was avoidable.",
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={
            RequestValidationError: _explain,
            Refusal: _refuse,
            404: _no_route,
            405: _no_route,
        },
    )
    app.state.store, app.state.registry = store, registry
    app.state.snapshots = asyncio.Semaphore(SNAPSHOTS_AT_ONCE)
    app.include_router(router)
    app.include_router(live.router)
    describe_commands(app)
    return app
