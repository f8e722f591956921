"""`online run`."""

from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from online.cli.flags import (
    ColumnFlags,
    ResultFlags,
    SettingFlags,
    SpellingFlags,
    option,
    refuse,
    settings_in,
    with_groups,
)
from online.cli.live import LiveFlags

if TYPE_CHECKING:
    from online.sources.base import Source
    from online.tracking.settings import FleetSettings


@with_groups
def run(
    *,
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help="CSV, TSV, JSON Lines or Parquet, gzipped or not; - for standard input; or kafka://HOST/TOPIC.",
        ),
    ] = None,
    columns: ColumnFlags,
    results: ResultFlags,
    state: Annotated[
        Path | None,
        option("FILE", "Resume from this file, and save to it. Rows learnt before are passed over."),
    ] = None,
    all_new: Annotated[
        bool, typer.Option("--all-new", help="With --state: every row is new, whatever was read before.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more rows, through rotation.")
    ] = False,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="START,END[,KEYS]",
            help="Maintenance or a holiday: no alerts, and not learnt as normal. A date is its whole day. Repeatable.",
            rich_help_panel="Alerts",
        ),
    ] = None,
    spelling: SpellingFlags,
    live: LiveFlags,
    settings: SettingFlags,
) -> None:
    """Predict a stream, or watch your model's predictions, and account for the loss.

    \b
      online run sales.csv --target amount
      online run scored.parquet --target y --prediction y_hat --fail-on-alert
      online run load.csv --target kw --horizon 24h --ignore 2025-12-25
      online run metrics.jsonl --target value --key host --follow --metrics-port 9108
      online run --prometheus http://localhost:9090 --query 'sum by (job) (rate(http_requests_total[5m]))'
      online run 'kafka://localhost:9092/events?output=predictions' --state events.state
    """
    if file is None and not live.prometheus and not live.query:
        raise ValueError("Name a file to read, or - for standard input. `online run --help` has examples.")
    if live.prometheus or (file or "").startswith("kafka://"):
        refuse(vars(spelling) | {"follow": follow, "all_new": all_new}, "a file")
    outputs = {
        "--state": state,
        "--output": results.output,
        "--report": results.report,
        "--forecast": results.forecast,
    }
    _refuse_overwriting({"the input": Path(file or "-")} | outputs)

    def open_source(in_force: "FleetSettings") -> "Source":
        from online.sources.files.source import FileSource

        if source := live.source(file, columns):
            return source
        assert file is not None
        if "://" in file:
            raise ValueError(
                f"{file.split('://')[0]}:// cannot be read. Pipe it in: curl URL | online run - ..."
            )
        roles, resumable = columns.roles(in_force), state is not None
        return FileSource(
            file, roles, spelling.spelling(), follow=follow, resumable=resumable, all_new=all_new
        )

    chosen = settings_in(settings)
    from online.cli.session import run_source

    one_stream = bool(file and "://" not in file and columns.target and not columns.key)
    raise typer.Exit(run_source(open_source, chosen, results, state, one_stream, ignore or ()))


def _refuse_overwriting(paths: dict[str, Path | None]) -> None:
    files = [(role, path) for role, path in paths.items() if path and str(path) != "-"]
    for (role, path), (other_role, other) in combinations(files, 2):
        if path.resolve() == other.resolve() or (path.is_file() and other.is_file() and path.samefile(other)):
            raise ValueError(f"{path} cannot be both {role} and {other_role}.")
