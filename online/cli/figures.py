"""One stream's figures, as the summary's tables."""

from collections.abc import Iterator

from online.cli.wording import figure, share, table
from online.tracking.report.report import Report
from online.tracking.report.watching import Errors
from online.tracking.report.words import counted

_WINDOWS = {"1h": "last hour", "24h": "last day", "7d": "last week"}


def _error_cells(errors: Errors) -> list[str]:
    return [f"{errors.events:,}", *map(figure, (errors.mae, errors.rmse, errors.bias)), share(errors.wape)]


def errors(report: Report) -> Iterator[str]:
    """A window that holds every event is left out, as are all of them where events have no times."""
    windows = {_WINDOWS[name]: part for name, part in report.recent.items() if report.last_time}
    rows = {name: part for name, part in windows.items() if 0 < part.events < report.totals.events}
    if report.totals.events:
        rows["all"] = report.totals
        heading = ["Errors", "events", "MAE", "RMSE", "bias", "WAPE"]
        yield from table([heading, *([f"  {name}", *_error_cells(part)] for name, part in rows.items())])


def versions(report: Report) -> Iterator[str]:
    if len(report.versions) < 2:
        return
    rows = [["Versions", "events", "MAE", "RMSE", "bias", "WAPE", ""]]
    for name, version in report.versions.items():
        role: list[str] = [] if version.role == "other" else [version.role]
        if version.against is not None and version.ratio is not None:
            sure = version.verdict if version.verdict != "undecided" else "no sure difference"
            when = "" if version.role == "shadow" else "at its release, "
            role.append(f"{when}{version.ratio:.2f} times the MAE of {version.against}: {sure}")
        rows.append([f"  {name}", *_error_cells(version), "; ".join(role)])
    yield from table(rows, remarks=True)
    yield "Each one's errors are those of its last thousand or so events."


def inputs(report: Report) -> Iterator[str]:
    if broken := {name: check for name, check in report.inputs.items() if check.fault}:
        yield "Broken inputs"
        yield from (f"  {name} {check.detail}" for name, check in broken.items())
    elif report.inputs:
        yield f"Inputs: {counted(len(report.inputs), 'feature')} checked, and none is broken now."


def segments(report: Report) -> Iterator[str]:
    rows = [
        [f"  {s.name}", share(s.event_share), share(s.error_share), figure(s.mae)] for s in report.segments
    ]
    if rows:
        yield from table([["Worst segments", "of events", "of the error", "MAE"], *rows])


def per_event(report: Report, total: float | None) -> float | None:
    return None if total is None else total / max(report.events - report.warmup, 1)


def ledger(report: Report) -> Iterator[str]:
    if report.loss is None:
        yield f"The account of the loss starts after {report.warmup:,} events."
        return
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
    cells = [
        [name, figure(total), figure(per_event(report, total)), meaning] for name, total, meaning in rows
    ]
    yield from table([[f"alpha = {report.alpha:g}", "total", "per event", ""], *cells], remarks=True)
    if report.mode == "watching" and report.correctable_share is not None:
        yield f"The correction, which --output has, cut recent loss by {max(report.correctable_share, 0):.0%}."


def radii(report: Report) -> Iterator[str]:
    floor = per_event(report, report.hindsight_loss)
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


def remarks(report: Report) -> Iterator[str]:
    names = list(report.coefficients or ())
    lags = sum(name.startswith("y[-") for name in names)
    terms = [f"the last {counted(lags, 'target')}"] if lags else []
    if periods := [period for period in ("day", "week") if f"sin(1/{period})" in names]:
        terms.append(f"the time of {' and '.join(periods)}")
    if terms:
        yield f"The model also uses {' and '.join(terms)}."
    if report.missing_features:
        yield f"{counted(report.missing_features, 'missing feature value')} took the running mean."
    yield from report.notes
