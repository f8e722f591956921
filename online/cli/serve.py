"""`online serve`."""

import logging
from pathlib import Path
from typing import Annotated

import typer


def serve(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in TOML.")] = None,
    host: Annotated[
        str | None, typer.Option(help="By default 127.0.0.1. Any but loopback needs ONLINE_TOKEN.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="By default 8000.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep the state. By default online-state.")
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Begin an unused state with this saved Fleet.")
    ] = None,
) -> None:
    """Serve many streams over HTTP, with durable state, metrics and a live page."""
    from online.service import server
    from online.service.settings import load_settings

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("online").setLevel(logging.INFO)  # and not httpx, which would log each request
    server.serve(load_settings(config, host=host, port=port, state=state, start_from=start_from))
