"""The command line."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from online.cli.wording import printable

# Command `name` is the function `name` of the module `name`. Only the one that is called is imported.
COMMANDS = {
    "demo": "See it work on real data. Needs no arguments and no network.",
    "run": "Predict a stream, or watch your model's predictions, and account for the loss.",
    "select": "Choose features, lags and alpha by loss complexity.",
    "serve": "Serve many streams over HTTP, with durable state, metrics and a live page.",
    "backup": "Copy the service's state to one file, also while it runs.",
    "recover": "Go on with what is left of a damaged state, or restore a backup.",
}


class _WithHeadings(TyperCommand):
    """Typer groups options only in its rich help, which is slow to import and hard to search."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def main(arguments: list[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        # Imports make many objects that live for good. Searching them for garbage, as they are made and
        # again at exit, is a large part of a short run.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        if arguments[:1] == ["run"]:  # leave learning a core to itself: BLAS's idle threads spin
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            os.environ.setdefault("POLARS_MAX_THREADS", str(min(max((os.cpu_count() or 1) - 1, 1), 4)))
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(help="Streaming prediction with a live account of how much of the loss was avoidable.")(
        _options
    )
    for name, summary in COMMANDS.items():
        if arguments[:1] == [name]:
            app.command(name, cls=_WithHeadings)(getattr(import_module(f"online.cli.{name}"), name))
        else:
            app.command(name, help=summary, short_help=summary)(lambda: None)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="online")
    except (ValueError, TypeError, OSError) as error:
        if os.environ.get("ONLINE_TRACEBACK"):
            raise

        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        sys.exit(f"Error: {printable(str(cause))}")
    sys.exit(0)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"online {version('online')}")
        except PackageNotFoundError:
            print("online, not installed")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    pass
