"""The file behind --report."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from online.cli.console import say
from online.cli.summary import input_lines
from online.export.html import write_report
from online.export.recording import RecordingFleet
from online.tracking.fleet.fleet import Fleet


def check_path(path: Path) -> None:
    """Refuses now what would otherwise fail only when the run is over."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report writes a web page, so its name must end in .html, unlike {path}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"--report cannot write {path}: its folder is missing, or it is not writable.")


def write(
    fleet: Fleet, path: Path, title: str, facts: dict[str, Any], horizon: int | timedelta | None = None
) -> None:
    assert isinstance(fleet, RecordingFleet)
    doubts = [facts["blind_spot"]] if facts.get("blind_spot") else []
    write_report(fleet, path, title, list(input_lines(facts)), doubts, horizon)
    say(f"The report is at {path.resolve().as_uri()}")
