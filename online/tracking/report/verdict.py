"""A Report in plain words, for the pages and for a notebook."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from online.tracking.alerts.log import Alert
from online.tracking.report.report import Report

MATERIAL = 0.05  # of the loss
SHOWN_ALERTS = 5


class Verdict(NamedTuple):
    headline: str
    details: list[str]
    figures: dict[str, str]


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def verdict_of(report: Report, alerts: Sequence[Alert]) -> Verdict:
    headline, details = _judgement(report, alerts)
    figures = {"Events": f"{report.events:,}"} | (
        {"Skipped": f"{report.skipped:,}"} if report.skipped else {}
    )
    for label, value in {
        f"Loss (α = {report.alpha:g})": report.loss,
        "Floor": report.hindsight_loss,
        "Price of learning": report.price_of_learning,
        "Excess": report.excess_loss,
        "Risk radius": report.risk_radius,
    }.items():
        if value is not None:
            figures[label] = number(value)
    if report.correctable_share is not None:
        figures["Correctable share"] = f"{round(100 * report.correctable_share)}%"
    return Verdict(headline, details, figures)


def _judgement(report: Report, alerts: Sequence[Alert]) -> tuple[str, list[str]]:
    if report.status == "no_data":
        return "No usable data is coming in." if report.events else "There is no usable data yet.", []
    firing = [alert for alert in alerts if alert.end is None]
    changes = [alert for alert in alerts if alert.kind != "spike"]
    if report.loss is None and not firing:
        return "It is too early to say.", [
            f"Warm-up takes {report.warmup:,} events, and {report.events:,} have come."
        ]
    overall, account = _account(report)
    if firing:
        headlines = {
            "excess_loss": "The model's recent loss is partly avoidable."
            if report.mode == "watching"
            else "The stream has changed.",
            "noise": "The errors have grown.",
            "spike": "The stream has just had a spike.",
        }
        headline = headlines[min(alert.kind for alert in firing)]
        return headline, [*(f"Alert at event {a.start:,}: {a.message}" for a in firing), *account]
    if changes:
        times = "once" if len(changes) == 1 else f"{len(changes):,} times"
        latest = f"Alert at event {changes[-1].start:,}: {changes[-1].message}"
        return f"The stream changed {times}. No alert is firing now.", [latest, *account]
    return overall, account


def _account(report: Report) -> tuple[str, list[str]]:
    loss, floor, excess = report.loss, report.hindsight_loss, report.excess_loss
    if loss is None or floor is None or excess is None:
        return "", []
    if report.exact_fit:
        return "A linear model reproduces the target exactly.", []
    best = "linear correction" if report.mode == "watching" else "fixed linear model"
    sums = f"The loss since warm-up is {number(loss)}. The best {best} in hindsight has {number(floor)}"
    if excess > MATERIAL * loss:
        share = f"{excess / loss:.0%}"
        return f"In hindsight, {share} of the loss was avoidable.", [
            f"{sums}. After the price of learning, {share} of the loss is excess."
        ]
    if floor - loss > MATERIAL * loss:
        return f"All is well: the predictions beat every {best}.", [
            f"{sums}: the predictor did better by adapting."
        ]
    # A firing alert is about recent events, which sums over the whole stream hardly show.
    ending = ", but these sums react slowly." if report.firing else ", so little of it was avoidable."
    return f"All is well: no {best} would have done much better.", [sums + ending]


def as_html(report: Report, alerts: Sequence[Alert]) -> str:
    """For a notebook: no script and no colours of its own, so that it suits any theme."""
    headline, details, figures = verdict_of(report, alerts)
    lines = [*details, *report.notes]
    recent = [f"{a.kind} at event {a.start:,}: {a.message}" for a in reversed(alerts[-SHOWN_ALERTS:])]

    def each(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    return (
        '<div class="tex2jax_ignore mathjax_ignore">'  # or two dollar signs in a name would start a formula
        f"<p>{each('strong', [headline])}</p>{each('p', lines)}"
        f"<table><tr>{each('th', list(figures))}</tr><tr>{each('td', list(figures.values()))}</tr></table>"
        f"<ul>{each('li', recent)}</ul></div>"
    )
