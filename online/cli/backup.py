"""`online backup`."""

from pathlib import Path
from typing import Annotated

import typer


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the backup.")],
    state: Annotated[
        Path, typer.Option(metavar="DIR", envvar="ONLINE_STATE", help="The service's folder.")
    ] = Path("online-state"),
) -> None:
    """Copy the service's state to one file, also while it runs. `online recover --from FILE` restores it."""
    from online.storage.folder import back_up

    back_up(state, file)
    print(f"Backed up {state} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")
