"""`online recover`."""

from pathlib import Path
from typing import Annotated

import typer

from online.cli.wording import printable

LISTED = 50


def recover(
    state: Annotated[
        Path, typer.Option(metavar="DIR", envvar="ONLINE_STATE", help="The service's folder.")
    ] = Path("online-state"),
    backup: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Restore this backup instead.")
    ] = None,
) -> None:
    """Go on with what is left of a damaged state, or restore a backup. Stop the service first."""
    from online.export.recording import RecordingFleet
    from online.service.commands import parse
    from online.storage import folder

    if backup:
        kept = folder.restore(state, backup)
        print(f"Restored {backup} to {state}.")
    else:
        lost, streams, kept = folder.salvage(state, parse, RecordingFleet)
        for what in lost[:LISTED]:
            print(f"Lost: {printable(what)}.")
        if len(lost) > LISTED:
            print(f"And {len(lost) - LISTED:,} more losses.")
        print(
            f"Streams that are left: {streams:,}."
            if lost
            else f"Nothing is damaged, so {state} is unchanged."
        )
    if kept:
        print(f"The files as they were are in {kept}.")
