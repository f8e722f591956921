"""Alerts and pages on production metrics that their operators labelled: `python -m benchmarks.incidents`.

It reads `incidents/` in the folder that PUBLIC_DATA names. The detector was developed on the first, third, fifth
and so on of each set's series, in order of name; the figures are for the others unless `--developed` is given.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.alert_peers import METRIC_PEERS, show
from online import Alert, Fleet

SETS = ("aiops", "wsd", "microsoft")
# In seconds: labels or false alerts this close are one; an alert may miss by this much; an incident is long.
APART, LEEWAY, LONG = 1800, 600, 900
LEARNING_SHARE, LEARNING_SECONDS = 0.15, 7 * 86400  # the shorter of the two is not scored


class Series(NamedTuple):
    time: np.ndarray
    value: np.ndarray
    label: np.ndarray


def series_of(data: Path, name: str, developed: bool) -> Iterator[Series]:
    for path in sorted((data / "incidents" / name).glob("*.parquet"))[not developed :: 2]:
        yield Series(*pl.read_parquet(path, columns=list(Series._fields)).to_numpy().astype(float).T.copy())


def score(rows: Iterable[int], series: Series) -> Counter[str]:
    """Count the incidents in which one of these rows lies, and the rows that lie in none."""
    step = np.median(np.diff(series.time))
    apart, leeway = (max(round(seconds / step), 1) for seconds in (APART, LEEWAY))
    scored = int(min(LEARNING_SHARE * len(series.time), LEARNING_SECONDS / step))
    labelled = np.flatnonzero(series.label)
    incidents = np.split(labelled, np.flatnonzero(np.diff(labelled) > apart) + 1)
    raised = np.array(sorted(row for row in rows if row >= scored), int)
    counts, false = Counter[str](), np.ones(len(raised), bool)
    for incident in (incident for incident in incidents if len(incident) and incident[0] >= scored):
        within = (incident[0] - leeway <= raised) & (raised <= incident[-1] + leeway)
        false &= ~within
        for name in ("incidents", "long")[: 1 + ((incident[-1] - incident[0] + 1) * step >= LONG)]:
            counts.update({name: 1, f"{name} found": int(within.any())})
    counts["false"] = int(np.sum(np.diff(raised[false], prepend=-np.inf) > apart))
    return counts


def f1(counts: Counter[str]) -> float:
    return 2 * counts["incidents found"] / (counts["incidents found"] + counts["incidents"] + counts["false"])


def precision(counts: Counter[str]) -> float:
    return counts["incidents found"] / max(counts["incidents found"] + counts["false"], 1)


def ours(series: Series) -> tuple[Counter[str], Counter[str]]:
    """The scores of all alerts and of pages, for the one stream of a default fleet."""
    alerts: dict[tuple[str, int], Alert] = {}
    fleet = Fleet(on_alert=lambda _, alert: alerts.update({(alert.kind, alert.start): alert}))
    fleet.observe_many(np.zeros(len(series.value), int), None, series.value, time=series.time)
    paged = [alert.paged_at for alert in alerts.values() if alert.pages]
    return score([alert.start for alert in alerts.values()], series), score(paged, series)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--developed", action="store_true", help="the series that the detector was developed on"
    )
    developed, data = parser.parse_args().developed, Path(os.environ["PUBLIC_DATA"])
    totals: dict[str, dict[str, Counter[str]]] = {}
    for name in SETS:
        for series in series_of(data, name, developed):
            scores = dict(zip(("Our alerts", "Our pages"), ours(series), strict=True))
            scores |= {peer: score(find(*series[:2]), series) for peer, find in METRIC_PEERS.items()}
            for detector, counts in scores.items():
                totals.setdefault(detector, {}).setdefault(name, Counter()).update(counts)
    rows = []
    for detector, sets in totals.items():
        pooled = sum(sets.values(), Counter())
        long = f"{pooled['long found']} of {pooled['long']}"
        rows.append(
            [detector, *(f"{f1(counts):.2f}" for counts in sets.values()), long, f"{precision(pooled):.0%}"]
        )
    header = ["Detector", *(f"F1, {name}" for name in SETS), "Incidents of 15 minutes or more", "True"]
    show("Labelled incidents (targets: F1 0.65, 0.78 and 0.55; pages for half, and 75% true)", header, rows)


if __name__ == "__main__":
    main()
