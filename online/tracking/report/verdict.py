"""What happened to a stream, when, and how bad it was: for the command line, the pages and a notebook."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from heapq import nlargest
from html import escape
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from online.tracking.alerts.model import Alert
from online.tracking.alerts.wording import duration, figure, figures, moment
from online.tracking.report.report import Report
from online.tracking.report.words import Episode, counted, gist_of, is_advice, size_of, span, title_of
from online.tracking.status import STALE_GAPS

Standing = Literal[
    "paging", "alerting", "no_data", "ended", "stopped", "advice", "spiked", "partial", "ok", "warming_up"
]
STANDINGS: tuple[Standing, ...] = get_args(Standing)  # worst first

MATERIAL = 0.05  # of the loss
NEGLIGIBLE = 0.01  # of the events
SHORTEST_GAP = 900.0  # seconds that are worth telling
TOLD_INCIDENTS = 3
SHOWN_ALERTS = 5


class Verdict(NamedTuple):
    standing: Standing
    headline: str
    details: list[str]
    figures: dict[str, str]


def longest_usual_gap(length: Any, events: Any) -> Any:
    """Events that come at random, so many in so many seconds, leave a longer gap in under 1% of streams."""
    return length / np.maximum(events - 1, 1) * (STALE_GAPS + np.log(np.maximum(events, 1)))


def is_gap(seconds: Any, length: Any, events: Any) -> Any:
    return (events > 1) & (seconds > np.maximum(longest_usual_gap(length, events), SHORTEST_GAP))


def worth_telling(alerts: Sequence[Alert]) -> list[Alert]:
    """A spike that turned out to be the start of something longer is told by the alert that follows it."""
    return [alert for alert in alerts if (alert.kind, alert.outcome) != ("spike", "worsened")]


class Story:
    """A stream's alerts, sorted by what they mean to a reader."""

    def __init__(self, alerts: Sequence[Alert], watching: bool) -> None:
        alerts = [alert for alert in worth_telling(alerts) if alert.outcome != "ignored"]
        self.spikes = [alert for alert in alerts if alert.kind == "spike"]
        self.advice = [alert for alert in alerts if is_advice(alert, watching) and alert.end is None]
        self.incidents: list[list[Alert]] = []  # each a run of alerts that overlap or follow at once
        reach = -1.0
        for alert in alerts:
            if alert.kind != "spike" and not is_advice(alert, watching):
                if alert.start > reach:
                    self.incidents.append([])
                self.incidents[-1].append(alert)
                reach = max(reach, np.inf if alert.end is None else alert.end)
        self.firing = [alert for incident in self.incidents[-1:] for alert in incident if alert.end is None]

    def standing(self, stopped: bool, otherwise: Standing) -> Standing:
        if otherwise == "no_data":
            return otherwise
        if self.firing and not stopped:
            return "paging" if any(alert.pages for alert in self.firing) else "alerting"
        if stopped or self.incidents:
            return "stopped" if stopped else "ended"
        return "advice" if self.advice else "spiked" if self.spikes else otherwise


def foremost(alerts: Sequence[Alert]) -> Alert:
    """The one that stands for an incident: one that paged, then one that names a cause, then the latest."""
    return max(reversed(alerts), key=lambda alert: (alert.pages, alert.kind in ("input", "version")))


def severity(incident: Sequence[Alert]) -> tuple[bool, float]:
    """Whether it paged, then its length in events."""
    length = sum((alert.end or np.inf) - alert.start for alert in incident)
    return any(alert.pages for alert in incident), length


def _harm(incident: Sequence[Alert]) -> tuple[bool, float]:
    """`severity` among the incidents of one stream, whose sizes can be compared too."""
    paged, length = severity(incident)
    return paged, length * max(map(_size, incident))


def _size(alert: Alert) -> float:
    return abs((alert.observed or 0) - (alert.expected or 0))


def verdict_of(
    report: Report,
    alerts: Sequence[Alert],
    *,
    until: datetime | None = None,
    doubts: Sequence[str] = (),
    by_clock: bool = False,
    with_alerts: bool = True,
) -> Verdict:
    """`until` is when the whole input ended, and `doubts` are sentences on parts of it that were not used.

    `by_clock` dates events without times by when they were learnt, which suits only those learnt as they came.
    Where the alerts are listed anyway, `with_alerts` can leave them out of the details.
    """
    teller = _Teller(report, Story(alerts, report.mode == "watching"), by_clock)
    stop, unseen = teller.early_stop(until), [*doubts, *teller.gap(), *_left_out(report)]
    calm: Standing = "partial" if unseen else "warming_up" if report.loss is None else "ok"
    standing = teller.story.standing(bool(stop), "no_data" if report.status == "no_data" else calm)
    if standing == "partial":
        sentence = unseen.pop(0)
        headline = f"No alert is firing, but {sentence[:1].lower()}{sentence[1:]}"
    else:
        headline = stop if standing == "stopped" else teller.headline(standing)
    details = [
        *teller.displaced(standing),
        *filter(None, teller.alerts() if with_alerts else ()),
        *unseen,
        *teller.extent(standing),
    ]
    if not teller.story.firing:  # sums over the whole stream hardly show an incident that is under way
        details += _account(report)
    return Verdict(standing, headline, details, _figures(report))


class _Teller:
    def __init__(self, report: Report, story: Story, by_clock: bool) -> None:
        self.report, self.story, self.by_clock = report, story, by_clock
        self.watching = report.mode == "watching"

    def headline(self, standing: Standing) -> str:
        report, story = self.report, self.story
        if standing == "no_data":
            if not report.events:
                return "There is no usable data yet."
            last = f" The last was at {moment(report.last_time)}." if report.last_time else ""
            return f"No usable data is coming in.{last}"
        if story.firing:
            return self._present(foremost(story.firing))
        if story.incidents:
            return self._past(story.incidents)
        if story.advice:
            share = report.correctable_share or story.advice[-1].share or 0
            return f"The model could be better: a correction would cut its recent loss by {share:.0%}."
        if story.spikes:
            return self._spikes()
        return "It is too early to say." if standing == "warming_up" else _at_peace(report)

    def displaced(self, standing: Standing) -> Iterator[str]:
        """The headline that a stream's alerts would have had, if it had not fallen silent."""
        story = self.story
        if standing in ("stopped", "no_data") and (story.incidents or story.spikes or story.advice):
            yield self.headline("ended")

    def alerts(self) -> Iterator[str]:
        story = self.story
        ended = story.incidents[: -1 if story.firing else None]
        worst = nlargest(TOLD_INCIDENTS, reversed(ended), key=_harm)
        for alert in story.firing:
            sized = story.firing == [alert] and alert.kind == "excess_loss" and not self.watching
            yield alert.cause if sized and size_of(alert) else gist_of(alert)  # the headline has the size
        if story.firing and ended:
            yield f"Before this there {'was' if len(ended) == 1 else 'were'} {counted(len(ended), 'incident')}."
        elif len(ended) > len(worst):
            yield f"The {len(worst)} worst:"
        for incident in () if story.firing else sorted(worst, key=lambda incident: incident[0].start):
            when = "" if len(ended) == 1 else f"{_capital(self._episode(incident).when)}: "
            yield when + gist_of(foremost(incident))
        for alert in story.advice:
            yield f"Advice {self._episode([alert]).when}, which pages nobody: {gist_of(alert)}"
        if story.spikes and (story.incidents or story.advice):
            yield self._spikes()

    def early_stop(self, until: datetime | None) -> str:
        last = self.report.last_time
        if not (last and until and self._is_gap(early := (until - last).total_seconds())):
            return ""
        return f"It stopped at {moment(last)}, {duration(early)} before the end of the input."

    def gap(self) -> Iterator[str]:
        if (gap := self.report.longest_gap) and self._is_gap(seconds := (gap[1] - gap[0]).total_seconds()):
            yield f"There were no events for {duration(seconds)}, from {span(*gap)}."

    def extent(self, standing: Standing) -> Iterator[str]:
        report = self.report
        if standing == "warming_up":
            yield f"Warm-up takes {report.warmup:,} events, and it has had {report.events:,}."
        elif standing == "ok":
            dates = (
                f" from {span(report.first_time, report.last_time)}"
                if report.first_time and report.last_time
                else ""
            )
            yield f"No incident{dates}, after a warm-up of {counted(report.alerts_from or report.warmup, 'event')}."

    def _is_gap(self, seconds: float) -> bool:
        first, last = self.report.first_time, self.report.last_time
        return bool(first and last and is_gap(seconds, (last - first).total_seconds(), self.report.events))

    def _episode(self, alerts: Sequence[Alert]) -> Episode:
        return Episode(alerts, self.by_clock)

    def _present(self, alert: Alert) -> str:
        same = [each for each in self.story.incidents[-1] if each.kind == alert.kind]
        since = self._episode([a for a in same if a.direction == alert.direction]).when
        if alert.kind == "input":
            return f"The input {', '.join(alert.features[:1])} has been broken {since}."
        if alert.kind == "version":
            return f"Version {alert.model_version} has done worse {since}."
        if self.watching or alert.kind == "noise":
            where = f", for {alert.segment}" if alert.segment else ""
            return f"The errors have been larger {since}{where}."
        size = f": at worst {size_of(alert)}" if size_of(alert) else ""
        return f"The value has been {alert.direction or 'unusual'} {since}{size}."

    def _past(self, incidents: list[list[Alert]]) -> str:
        episode, alert = self._episode(incidents[-1]), foremost(incidents[-1])
        if len(incidents) > 1:
            return (
                f"There were {len(incidents):,} incidents, the last from {episode.when}. None is firing now."
            )
        what = f"{title_of(alert, self.watching)}, from {episode.when} ({episode.lasted})"
        settled = incidents[-1][-1].outcome == "settled"
        ending = "It is the new normal." if settled else "It is over."
        return f"There was one incident: {'' if alert.kind == 'noise' else 'a '}{what}. {ending}"

    def _spikes(self) -> str:
        spikes = self.story.spikes
        worst = max(spikes, key=_size)
        which = "was a spike" if len(spikes) == 1 else f"were {len(spikes):,} spikes, the largest"
        return f"There {which} at {self._episode([worst]).onset}: {size_of(worst)}."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _left_out(report: Report) -> Iterator[str]:
    rows = report.events + report.skipped
    if report.skipped:
        yield f"It skipped {report.skipped:,} of {counted(rows, 'event')}, for a missing or absurd value."
    if report.nonlinear_share is None and report.other_levels > NEGLIGIBLE * rows:  # else they are hashed
        yield f"{counted(report.other_levels, 'text value')} came past the cap on levels, and were not told apart."


def _avoidable(report: Report) -> float:
    """The share of the loss that the best linear model would have saved; below 0 if it would have lost more."""
    if not report.loss or report.hindsight_loss is None or report.excess_loss is None:
        return 0.0
    return (max(report.excess_loss, 0) + min(report.loss - report.hindsight_loss, 0)) / report.loss


def _best(report: Report) -> str:
    return "linear correction" if report.mode == "watching" else "fixed linear model"


def _at_peace(report: Report) -> str:
    if report.exact_fit:
        return "A linear model reproduces the target exactly."
    if report.mode == "watching" and (share := report.correctable_share or 0) > 2 * MATERIAL:
        return f"No alert is firing, but a correction would have cut recent loss by {share:.0%}."
    if _avoidable(report) > MATERIAL:
        return f"No alert is firing, but in hindsight {_avoidable(report):.0%} of the loss was avoidable."
    if _avoidable(report) < -MATERIAL:
        return f"All is well: the predictions beat every {_best(report)}."
    return f"All is well: no {_best(report)} would have done much better."


def _account(report: Report) -> Iterator[str]:
    """The floor is linear, so it says nothing of what another kind of model could do."""
    if report.loss is None or report.hindsight_loss is None or report.exact_fit:
        return
    share, best = _avoidable(report), f"the best {_best(report)} in hindsight"
    if share > MATERIAL:
        yield f"Since warm-up, {best} would have avoided {share:.0%} of the loss."
    elif share < -MATERIAL:
        less = 1 - report.loss / report.hindsight_loss
        yield f"Since warm-up, the predictions beat the linear floor: they lost {less:.0%} less than {best}."
    elif not report.firing:
        found = (
            "No nonlinear pattern was found."
            if report.nonlinear_share == 0
            else "A nonlinear one may do better."
        )
        yield f"Since warm-up, the loss is near that of {best}. {found}"
    if (report.nonlinear_share or 0) > MATERIAL:
        yield f"Nonlinear effects account for {report.nonlinear_share:.0%} of the linear one's recent loss."


def _figures(report: Report) -> dict[str, str]:
    shown = {"Events": f"{report.events:,}"}
    if report.skipped:
        shown["Skipped"] = f"{report.skipped:,}"
    if report.mode == "watching":
        day = report.recent.get("24h")
        errors, period = (day, "last 24 h") if day and day.events else (report.totals, "all events")
        for name, value in {"MAE": errors.mae, "RMSE": errors.rmse, "Bias": errors.bias}.items():
            if value is not None:
                shown[f"{name}, {period}"] = figure(value)
        if report.correctable_share is not None:
            shown["A correction cuts the loss by"] = f"{max(report.correctable_share, 0):.0%}"
    elif report.value is not None and report.expected is not None:
        shown["Latest value"], shown["Expected"] = figures(report.value, report.expected)
        if report.band:
            shown["Expected band"] = " to ".join(figures(*report.band))
    return shown


def ledger_figures(report: Report) -> dict[str, str]:
    """The papers' figures, since warm-up."""
    shown = {
        f"Loss (α = {report.alpha:g})": report.loss,
        "Floor": report.hindsight_loss,
        "Price of learning": report.price_of_learning,
        "Excess": report.excess_loss,
        "Risk radius": report.risk_radius,
    }
    return {name: figure(value) for name, value in shown.items() if value is not None}


def as_html(report: Report, alerts: Sequence[Alert]) -> str:
    """For a notebook: no script and no colours of its own, so that it suits any theme."""
    _, headline, details, shown = verdict_of(report, alerts)
    shown |= ledger_figures(report)
    recent = [
        f"{_capital(title_of(alert, report.mode == 'watching'))}, {Episode([alert], False).when}: {gist_of(alert)}"
        for alert in worth_telling(alerts)[: -SHOWN_ALERTS - 1 : -1]
    ]

    def each(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    return (
        '<div class="tex2jax_ignore mathjax_ignore">'  # or two dollar signs in a name would start a formula
        f"<p>{each('strong', [headline])}</p>{each('p', [*details, *report.notes])}"
        f"<table><tr>{each('th', list(shown))}</tr><tr>{each('td', list(shown.values()))}</tr></table>"
        f"<ul>{each('li', recent)}</ul></div>"
    )
