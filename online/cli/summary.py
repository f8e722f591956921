"""What a run says at its end: plain words, or JSON."""

import json
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from online.cli.loop import Notice, Sink
from online.cli.wording import counted, figure, printable, some
from online.sources.base import Batch
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.report.report import Report
from online.tracking.report.verdict import verdict_of
from online.tracking.tracker import Scores

KEPT_ALERTS = 10_000
SHOWN_ALERTS = 8
SHOWN_STREAMS = 15
_STATUS = {"no_data": "no usable data", "warming_up": "warming up", "ok": "ok", "alerting": "alerting"}


class Episodes(Sink):
    """The latest alerts of this run, each in its latest form and with the place where it fired."""

    def __init__(self) -> None:
        self.latest: dict[tuple[str, str, int], Notice] = {}
        self.counts: Counter[str] = Counter()
        self.any_current = False  # any, other than in history

    def take(self, batch: Batch, scores: Scores, notices: Sequence[Notice]) -> None:
        for notice in notices:
            name = notice.key, notice.alert.kind, notice.alert.start
            if name in self.latest:
                notice = replace(self.latest[name], alert=notice.alert)
            elif notice.alert.end is None:
                self.counts[notice.alert.kind] += 1
                self.any_current |= not notice.history
            else:  # it fired before this run
                notice = replace(notice, line=None, time=None)
            self.latest[name] = notice
            if len(self.latest) > KEPT_ALERTS:
                del self.latest[next(iter(self.latest))]


def place_of(notice: Notice) -> str:
    places = [f"{notice.time:%Y-%m-%d %H:%M:%S}"] if notice.time else []
    return (
        ", ".join(places + ([f"line {notice.line:,}"] if notice.line else []))
        or f"event {notice.alert.start:,}"
    )


def as_json(fleet: Fleet, episodes: Episodes) -> Iterator[str]:
    """The text in pieces, since a fleet's reports together can be larger than the fleet."""
    yield '{"streams": {'
    for index, key in enumerate(fleet):
        yield f"{', ' if index else ''}{json.dumps(key)}: {json.dumps(fleet.report(key).model_dump(mode='json'))}"
    alerts = [
        {"stream": notice.key, "time": notice.time and notice.time.isoformat()}
        | notice.alert.model_dump(mode="json")
        for notice in episodes.latest.values()
    ]
    yield f'}}, "alerts": {json.dumps(alerts)}}}\n'


def in_words(fleet: Fleet, episodes: Episodes, facts: dict[str, Any]) -> str:
    keys = fleet.keys()
    sections = [
        map(_wrapped, _stream(fleet, keys[0])) if len(keys) == 1 else _streams(fleet),
        map(_wrapped, _alerts(episodes, with_keys=len(keys) > 1)),
        map(_wrapped, input_lines(facts)),
    ]
    paragraphs = ("\n".join(section).strip("\n") for section in sections)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _wrapped(line: str) -> str:
    width = max(shutil.get_terminal_size((110, 24)).columns - 1, 90)
    return textwrap.fill(printable(line), width, subsequent_indent="    ", break_on_hyphens=False)


def _events(events: int, skipped: int) -> str:
    return counted(events, "event") + (
        f", {skipped:,} skipped for a missing or absurd value" if skipped else ""
    )


def _stream(fleet: Fleet, key: str) -> Iterator[str]:
    report = fleet.report(key)
    firing = f" ({', '.join(report.firing)})" if report.firing else ""
    yield f"{key}: {_events(report.events, report.skipped)}. Status: {_STATUS[report.status]}{firing}."
    yield verdict_of(report, fleet.alerts(key)).headline
    if report.loss is None:
        yield f"The account of the loss starts after {report.warmup:,} events."
    else:
        yield ""
        yield from _ledger(report)
        yield ""
        yield from _radii(report)
    yield from _added_terms(report)
    if report.missing_features:
        yield f"{counted(report.missing_features, 'missing feature value')} took the running mean."
    if report.other_levels:
        yield f'{counted(report.other_levels, "text value")} past the cap on levels counted as "other".'
    yield from report.notes


def _added_terms(report: Report) -> Iterator[str]:
    names = list(report.coefficients or ())
    lags = sum(name.startswith("y[-") for name in names)
    terms = [f"the last {counted(lags, 'target')}"] if lags else []
    if periods := [period for period in ("day", "week") if f"sin(1/{period})" in names]:
        terms.append(f"the time of {' and '.join(periods)}")
    if terms:
        yield f"The model also uses {' and '.join(terms)}."


def _mean(report: Report, total: float | None) -> float | None:
    return None if total is None else total / max(report.events - report.warmup, 1)


def _radii(report: Report) -> Iterator[str]:
    floor = _mean(report, report.hindsight_loss)
    if report.risk_radius is None or not floor:
        return
    fit = "correction" if report.mode == "watching" else "fit"
    yield (
        f"With {100 * (report.confidence or 0):g}% confidence, the linear {fit}'s mean loss is within "
        f"{figure(report.risk_radius)} of the best linear model's ({report.risk_radius / floor:.1%} of the floor)."
    )
    if needed := report.events_until(0.01 * floor).risk:
        yield f"About {figure(float(f'{needed:.2g}'))} more events like these would bring that within 1%."
    if report.erm_radius is not None:
        vacuous = ", which says nothing yet" if report.erm_vacuous else ""
        yield f"The ERM theorem's own radius is {figure(report.erm_radius)}{vacuous}."


def _ledger(report: Report) -> Iterator[str]:
    excess = (
        "loss that was avoidable" if (report.excess_loss or 0) > 0 else "better than a fixed linear model"
    )
    best = "the best linear correction" if report.mode == "watching" else "the best linear model"
    rows = [
        ("Loss", report.loss, "of your model" if report.mode == "watching" else "of the predictions"),
        ("  floor", report.hindsight_loss, f"of {best}, in hindsight"),
        ("  price of learning", report.price_of_learning, "for not knowing that in advance"),
        ("  excess", report.excess_loss, excess),
    ]
    yield f"{f'alpha = {report.alpha:g}':<20}{'total':>17}{'per event':>15}"
    for name, total, meaning in rows:
        yield f"{name:<20}{figure(total):>17}{figure(_mean(report, total)):>15}   {meaning}"
    if report.mode == "watching" and report.correctable_share is not None:
        yield f"A simple correction would have cut recent loss by {report.correctable_share:.0%}."


def _streams(fleet: Fleet) -> Iterator[str]:
    survey = overview(fleet)
    statuses = ", ".join(
        f"{count:,} {_STATUS[status]}" for status, count in survey.statuses().items() if count
    )
    yield f"{counted(len(fleet), 'stream')}: {statuses}." if len(fleet) else "No events."
    if not len(fleet):
        return
    yield _events(int(survey.totals["events"]), int(survey.totals["skipped"])) + "."
    # The key comes last, since it may be longer than the screen is wide.
    rows = [["status", "events", "mean loss", "floor", "excess", "risk radius", "stream, worst first"]]
    for stream in survey.page(limit=SHOWN_STREAMS).streams:
        report = fleet.report(stream.key)
        means = (_mean(report, total) for total in (report.loss, report.hindsight_loss, report.excess_loss))
        figures = map(figure, (*means, report.risk_radius))
        rows.append([_STATUS[report.status], f"{report.events:,}", *figures, printable(stream.key)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for status, *numbers, key in rows:
        yield "  ".join([status.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), key])
    if len(fleet) > SHOWN_STREAMS:
        yield f"--json gives the other {len(fleet) - SHOWN_STREAMS:,}."


def _alerts(episodes: Episodes, with_keys: bool) -> Iterator[str]:
    notices, total = list(episodes.latest.values()), episodes.counts.total()
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in episodes.counts.most_common())
    latest = f" The last {SHOWN_ALERTS}:" if len(notices) > SHOWN_ALERTS else ""
    yield f"{counted(total, 'alert')} fired ({kinds}).{latest}" if total else "No alert fired."
    for notice in notices[-SHOWN_ALERTS:]:
        stream = f" in {notice.key}" if with_keys else ""
        firing = ", still firing" if notice.alert.end is None else ""
        yield f"  {notice.alert.kind}{stream} at {place_of(notice)}{firing}. {notice.alert.message}"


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
