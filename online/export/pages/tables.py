"""A Report's tables, as text."""

from collections.abc import Iterable, Sequence
from typing import Any

from online.tracking.alerts.wording import figure
from online.tracking.report.report import Report
from online.tracking.report.verdict import ledger_figures
from online.tracking.report.watching import Errors, VersionFigures

MAX_ROWS = 100
_PERIODS = {"1h": "last hour", "24h": "last day", "7d": "last week"}
_FAULTS = {None: "ok", "null": "missing", "stuck": "stuck", "range": "out of range", "levels": "other levels"}


def _table(
    name: str, title: str, caption: str, titles: Sequence[str], rows: Iterable[Sequence[str]]
) -> list[dict[str, Any]]:
    """No table without rows, and no column without a cell."""
    rows = list(rows)
    if len(rows) > MAX_ROWS:
        title += f": {MAX_ROWS} of {len(rows):,}"
    used = [column for column in range(len(titles)) if any(row[column] for row in rows)]
    titles, *cells = ([row[column] for column in used] for row in (titles, *rows[:MAX_ROWS]))
    return [{"name": name, "title": title, "caption": caption, "titles": titles, "rows": cells}] * bool(rows)


def _figure(value: float | None) -> str:
    return "" if value is None else figure(value, 4)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _errors(errors: Errors) -> list[str]:
    return [f"{errors.events:,}", _figure(errors.mae), _figure(errors.rmse), _figure(errors.bias)]


def _comparison(version: VersionFigures) -> str:
    if version.ratio is None:
        return ""
    sure = "" if version.verdict == "undecided" else f", {min(version.confidence or 0, 0.99):.0%} sure"
    return f"{version.ratio:.2f} × the MAE of {version.against}: {version.verdict}{sure}"


def model_tables(report: Report) -> list[dict[str, Any]]:
    if report.mode != "watching":
        return []
    periods = {_PERIODS[name]: errors for name, errors in report.recent.items()} | {"all": report.totals}
    return [
        *_table(
            "errors",
            "Recent error",
            "Up to the latest event, in the target's units. A bias above 0 means that predictions ran low.",
            ["Period", "Events", "MAE", "RMSE", "Bias", "WAPE"],
            (
                [name, *_errors(errors), _share(errors.wape)]
                for name, errors in periods.items()
                if errors.events
            ),
        ),
        *_table(
            "versions",
            "Versions",
            "Each over its latest events.",
            ["Version", "Role", "Events", "MAE", "RMSE", "Bias", "Compared"],
            ([name, each.role, *_errors(each), _comparison(each)] for name, each in report.versions.items()),
        ),
        *_table(
            "inputs",
            "Inputs",
            "Checked as predictions are served, broken ones first.",
            ["Feature", "State", "Missing lately", "What happened"],
            ([name, _FAULTS[i.fault], _share(i.null_share), i.detail] for name, i in report.inputs.items()),
        ),
        *_table(
            "segments",
            "Segments",
            "The parts of the traffic that have more than their share of the error.",
            ["Segment", "Of the events", "Of the error", "MAE"],
            ([s.name, _share(s.event_share), _share(s.error_share), _figure(s.mae)] for s in report.segments),
        ),
    ]


def ledger_tables(report: Report, ranked: list[str]) -> list[dict[str, Any]]:
    """With the coefficients of the `ranked` features."""
    figures, intervals = ledger_figures(report), report.coefficient_intervals or {}
    weights = [(name, (report.coefficients or {})[name], intervals.get(name)) for name in ranked]
    if ranked and report.intercept is not None:
        weights.insert(0, ("(intercept)", report.intercept, report.intercept_interval))
    return [
        *_table("ledger", "The loss since warm-up", "", ["Figure", "Value"], figures.items()),
        *_table(
            "coefficient",
            "Coefficients now",
            "",
            ["Feature", "Coefficient", "Interval"],
            (
                [name, _figure(weight), " to ".join(map(_figure, ends or ()))]
                for name, weight, ends in weights
            ),
        ),
    ]
