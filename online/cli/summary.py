"""What a run says at its end: plain words, or JSON."""

import json
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from online.cli import figures
from online.cli.episodes import Episodes
from online.cli.forecasts import Forecasts
from online.cli.wording import Row, figure, printable, share, some, table
from online.tracking.fleet.fleet import Fleet
from online.tracking.report.verdict import verdict_of, worth_telling
from online.tracking.report.words import counted

SHOWN_STREAMS = 15
_STATUS = {"no_data": "no usable data", "warming_up": "warming up", "ok": "ok", "alerting": "alerting"}
_STANDING = _STATUS | {
    "ended": "had an incident",
    "stopped": "stopped early",
    "spiked": "had a spike",
    "advice": "could be better",
}


def as_json(fleet: Fleet, episodes: Episodes, forecasts: Forecasts | None) -> Iterator[str]:
    """The text in pieces, since a fleet's reports together can be larger than the fleet."""
    yield '{"streams": {'
    for index, key in enumerate(fleet):
        yield f"{', ' if index else ''}{json.dumps(key)}: {json.dumps(fleet.report(key).model_dump(mode='json'))}"
    yield f'}}, "alerts": {json.dumps(episodes.as_json())}'
    yield f', "forecasts": {json.dumps(forecasts.as_json())}}}\n' if forecasts else "}\n"


def in_words(fleet: Fleet, episodes: Episodes, forecasts: Forecasts | None, facts: dict[str, Any]) -> str:
    doubts = [facts["blind_spot"]] if facts.get("blind_spot") else []
    sections = (
        _one_stream(fleet, episodes, doubts) if len(fleet) == 1 else _many_streams(fleet, episodes, doubts)
    )
    sections.insert(3, forecasts.in_words() if forecasts else ())
    paragraphs = ("\n".join(map(_wrapped, section)) for section in (*sections, input_lines(facts)))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _wrapped(line: str) -> str:
    if isinstance(line, Row):
        return line
    width = max(shutil.get_terminal_size((110, 24)).columns - 1, 90)
    return textwrap.fill(printable(line), width, subsequent_indent="    ", break_on_hyphens=False)


def _events(events: int, skipped: int) -> str:
    return counted(events, "event") + (
        f", {skipped:,} skipped for a missing or absurd value" if skipped else ""
    )


def _one_stream(fleet: Fleet, episodes: Episodes, doubts: list[str]) -> list[Iterable[str]]:
    [key] = fleet.keys()
    report = fleet.report(key)
    firing = f" ({', '.join(report.firing)})" if report.firing else ""
    verdict = verdict_of(report, fleet.alerts(key), doubts=doubts, with_alerts=False)
    opening = f"{key}: {_events(report.events, report.skipped)}. Status: {_STATUS[report.status]}{firing}."
    return [
        [opening, verdict.headline, *verdict.details],
        figures.errors(report),
        episodes.in_words(with_keys=False),
        *(part(report) for part in (figures.versions, figures.inputs, figures.segments, figures.ledger)),
        [*figures.radii(report), *figures.remarks(report)],
    ]


def _many_streams(fleet: Fleet, episodes: Episodes, doubts: list[str]) -> list[Iterable[str]]:
    from online.export.pages.listing import Listing

    if not len(fleet):
        return [["No events.", *doubts]]
    listing = Listing(fleet)
    statuses = ", ".join(
        f"{count:,} {_STANDING.get(name, name)}" for name, count in listing.standings().items() if count
    )
    totals = _events(int(listing.view.totals["events"]), int(listing.view.totals["skipped"]))
    # The key comes last, since it may be longer than the screen is wide.
    rows = [["status", "events", "MAE", "RMSE", "bias", "WAPE", "alerts", "pages", "stream, worst first"]]
    for slot in listing.ranking[:SHOWN_STREAMS].tolist():
        key, standing = listing.view.keys[slot], listing.standing(slot)
        report, alerts = fleet.report(key), worth_telling(fleet.alerts(key))
        errors = report.totals
        sizes = [*map(figure, (errors.mae, errors.rmse, errors.bias)), share(errors.wape)]
        counts = f"{len(alerts):,}", f"{sum(alert.pages for alert in alerts):,}"
        rows.append([_STANDING.get(standing, standing), f"{report.events:,}", *sizes, *counts, key])
    others = [f"--json gives the other {len(fleet) - SHOWN_STREAMS:,}."] if len(fleet) > SHOWN_STREAMS else []
    return [
        [f"{counted(len(fleet), 'stream')}: {statuses}.", f"{totals}.", *doubts],
        [*table(rows, remarks=True), *others],
        episodes.in_words(with_keys=True),
    ]


def input_lines(facts: dict[str, Any]) -> Iterator[str]:
    if "features" in facts:
        text = set(facts.get("text_features", ()))
        features = [name + " (text)" * (name in text) for name in facts["features"]]
        yield f"Features: {some(features) or 'none'}."
    if facts.get("time"):
        yield f"Time: {' + '.join(facts['time'])}."
    if left_out := [f"{name} ({why})" for name, why in facts.get("left_out", {}).items()]:
        yield f"Left out: {some(left_out)}. Choose columns with --features."
    for note in facts.get("notes", ()):
        yield f"Note: {note}"
