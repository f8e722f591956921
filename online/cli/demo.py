"""`online demo`."""

import os
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tempfile import mkdtemp

import typer

from online.cli.flags import ResultFlags, with_groups

_INTRODUCTION = """\
This is the hourly flow through a branch of a water pipeline, a real data set that comes with river.
Each hour is predicted before it is seen. The flow drops during maintenance, and the model is not told when.
"""


@with_groups
def demo(results: ResultFlags) -> None:
    """See it work on real data. Needs no arguments and no network."""
    from online.cli.session import run_source
    from online.sources.files.options import Roles
    from online.sources.files.source import FileSource

    # By its path, since importing river.datasets takes longer than the whole demo.
    path = str(files("river") / "datasets" / "water-flow.csv")
    if results.report is None:
        folder = "." if os.access(".", os.W_OK) else mkdtemp()
        results = replace(results, report=Path(folder, "online-demo.html"))
    in_words = not results.json and str(results.output) != "-"
    if in_words:
        print(_INTRODUCTION, flush=True)
    status = run_source(
        lambda _: FileSource(path, Roles("Water flow [l/s]", time=["Time"])), {}, results, one_stream=True
    )
    if in_words:
        print("\nNow try your own data: online run FILE --target COLUMN")
    raise typer.Exit(status)
