"""A whole run, from a source and the user's wishes to the exit status."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from online.cli.console import Console, say
from online.cli.episodes import Episodes
from online.cli.flags import ResultFlags, refuse
from online.cli.forecasts import Forecasts, horizon_of
from online.cli.loop import Run, Sink
from online.cli.output import open_output
from online.cli.periods import period_in
from online.cli.state import open_fleet
from online.cli.summary import as_json, in_words, input_lines
from online.sources.base import Source, naming_file
from online.sources.live import LiveSource
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.report.words import counted
from online.tracking.settings import FleetSettings

ALERTED = 3
INTERRUPTED = 130


def run_source(
    open_source: Callable[[FleetSettings], Source],
    settings: dict[str, Any],
    results: ResultFlags,
    state: Path | None = None,
    one_stream: bool = False,
    ignored: Sequence[str] = (),
) -> int:
    """Run, print the results, and return the exit status."""
    horizon = None if results.horizon is None else horizon_of(results.horizon)
    if horizon is None:
        refuse({"forecast": results.forecast}, "--horizon")
    elif results.forecast:
        open_output(results.forecast, "--forecast")
    kind = Fleet
    if results.report or state:  # a later run's report draws this one's events too
        from online.export.history import MANY_STREAMS, ONE_STREAM
        from online.export.recording import RecordingFleet

        kind, settings = RecordingFleet, settings | {"history": ONE_STREAM if one_stream else MANY_STREAMS}
    if results.report:
        from online.cli import report

        report.check_path(results.report)
    with ExitStack() as stack:
        fleet = stack.enter_context(open_fleet(state, settings, kind))
        source, episodes = open_source(fleet.settings), Episodes(fleet)
        if isinstance(source, LiveSource):
            stack.callback(source.close)
        sinks: list[Sink] = [episodes, Console(source, episodes)]
        if results.output:
            sinks.append(open_output(results.output))
        if results.metrics_port is not None:
            stack.enter_context(_serving_metrics(fleet, source, results.metrics_host, results.metrics_port))
        run = Run(source, fleet, sinks, state)
        run.ignore([period_in(text, fleet.settings.timezone) for text in ignored])
        run.to_the_end()

    facts = source.describe()
    notes = facts["notes"] = list(facts.get("notes", ()))
    if (zone := fleet.settings.timezone) and facts.get("bare_times"):
        notes.append(
            f"The times have no offset, and were taken as UTC. If they are local to {zone}, leave out --timezone."
        )
    if run.resumed:
        notes.append(f"Resumed from {state}, and took in {counted(run.rows, 'new row')}.")
    cut_short = run.interrupted and not source.live
    if cut_short:
        notes.append(f"Stopped before the end, after {counted(run.rows, 'row')}.")
    forecasts = None if horizon is None else Forecasts(fleet, horizon)
    notes += forecasts.notes() if forecasts else ()
    screen = sys.stderr if "-" in (str(results.output), str(results.forecast)) else sys.stdout
    if results.json:
        for line in filter(None, (*input_lines(facts), facts.get("blind_spot"))):
            say(line)
        screen.writelines(as_json(fleet, episodes, forecasts))
    else:
        screen.write(in_words(fleet, episodes, forecasts, facts))
    screen.flush()
    if results.report:
        with naming_file(results.report):
            report.write(fleet, results.report, facts.get("title", source.name), facts, horizon)
    if forecasts and not forecasts.rows:
        raise ValueError(next(forecasts.notes(), "There is no stream to forecast."))
    if forecasts and results.forecast:
        forecasts.write(results.forecast, source.keyed)
    if results.fail_on_alert and (episodes.any_current or overview(fleet).statuses().get("alerting")):
        return ALERTED
    if results.fail_on_page and (episodes.any_current_page or overview(fleet).paging.any()):
        return ALERTED
    return INTERRUPTED if cut_short else 0


@contextmanager
def _serving_metrics(fleet: Fleet, source: Source, host: str, port: int) -> Iterator[None]:
    from prometheus_client import CollectorRegistry, start_http_server

    from online.export import register
    from online.export.source_metrics import SourceMetrics

    registry = CollectorRegistry()
    if isinstance(source, LiveSource):
        register(fleet, registry, muted=source.in_the_past)
        registry.register(SourceMetrics({source.name: source}.items))
    else:
        register(fleet, registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ValueError(f"Metrics cannot be served on {host}:{port}: {error.strerror}.") from None
    say(f"Metrics are at http://{host}:{server.server_port}/metrics while the run lasts.")
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
