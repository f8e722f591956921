"""Pages in a simulated estate of forty metrics: `python -m benchmarks.estate_pages [--seed N]`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks import estates
from benchmarks.alert_peers import METRIC_PEERS, show
from benchmarks.estates import DAY, HEALTHY, HISTORY, INCIDENTS, MINUTES, WEEK, Calendar, calendar, sampled
from online import Alert, Fleet

ESTATE = 40


def pages_of(values: np.ndarray, when: Calendar, step: int, **settings) -> list[Alert]:
    """Of one metric, with its share of the estate's default budget."""
    fleet = Fleet(**{"pages_per_week": 1 / ESTATE, "timezone": when.zone} | settings)
    fleet.observe_many(np.zeros(len(values), int), None, values, time=when.seconds[::step][: len(values)])
    return [alert for alert in fleet.alerts(0) if alert.pages]


def false_pages(seed: int, step: int, **settings) -> dict[str, np.ndarray]:
    """For each kind of metric, the pages of its four series in each week."""
    counts = {kind: np.zeros(MINUTES // WEEK, int) for kind in HEALTHY}
    for series in range(4 * seed, 4 * seed + 4):
        for kind in HEALTHY:
            for alert in pages_of(
                sampled(kind, series, calendar(seed), step), calendar(seed), step, **settings
            ):
                counts[kind][alert.paged_at * step // WEEK] += 1
    return counts


class Result(NamedTuple):
    """Of one incident, in minutes. All are NaN if it did not page."""

    to_page: float = np.nan
    to_resolve: float = np.nan
    error: float = np.nan  # the worse of `observed` and `expected`, as a share of the change


def _hit(incident: str, spans: list[range]) -> np.ndarray:
    hit = np.full(MINUTES, INCIDENTS[incident][1])
    hit[np.concatenate(spans)] = INCIDENTS[incident][2]
    return hit


def results(incident: str, seed: int, step: int) -> Iterator[Result]:
    kinds, when, spans = INCIDENTS[incident][0], calendar(seed), estates.incident_times(seed)
    kind = kinds[seed // 2 % len(kinds)]
    values, healthy = sampled(kind, seed, when, step, _hit(incident, spans)), sampled(kind, seed, when, step)
    pages = pages_of(values, when, step)
    for span in spans:
        own = [alert for alert in pages if span.start <= alert.paged_at * step < span.stop + 10]
        if not own:
            yield Result()
            continue
        rows, last = slice(span.start // step, span.stop // step + 2), own[-1]
        worst = rows.start + np.abs(values[rows] - last.observed).argmin()
        if values[worst] == last.observed == 0:  # any of them
            worst = rows.start + np.abs(healthy[rows] - last.expected).argmin()
        truth = np.median(healthy[max(worst - 3, 0) : worst + 4])
        depth = abs(values[worst] - truth)
        error = (
            max(abs(last.observed - values[worst]), abs(last.expected - truth)) / depth if depth else np.inf
        )
        end = MINUTES if last.end is None else last.end * step
        yield Result(own[0].paged_at * step - span.start + 1, end - span.stop + 1, error)


def other_faults(seed: int, step: int) -> dict[str, float]:
    """Minutes until each pages; NaN if it does not within a day."""
    when, at = calendar(seed), HISTORY + int(np.random.default_rng(seed).integers(WEEK))
    after = np.arange(MINUTES) >= at
    frozen, leaking = sampled("latency", seed, when, 1), sampled("heap", seed, when, 1)
    frozen[after] = frozen[at - 1]
    worse = np.select([after, np.arange(MINUTES) >= at - 90], [0, 2 / 3], 1)
    faults = {
        "a job that does not run": sampled("job", seed, when, step, ~after),
        "a metric that freezes": frozen[::step],
        "a counter that stalls": sampled("counter", seed, when, step, ~after),
        "a heap that leaks 1 GB a day": (leaking + np.cumsum(after) * 1e9 / DAY)[::step],
        "an outage during a smaller incident": sampled("requests", seed, when, step, worse),
    }
    missed = np.flatnonzero(after & (sampled("job", seed, when, 1) > 0.5))[0]
    minutes = {}
    for fault, values in faults.items():
        start = missed if "job" in fault else at
        pages = pages_of(values[: (start + DAY) // step], when, step)
        minutes[fault] = next(
            (a.paged_at * step - start + 1 for a in pages if a.paged_at * step >= start), np.nan
        )
    return minutes


def peer_pages(seed: int, step: int) -> Counter[str]:
    """False pages a week after the history, counting those within half an hour as one."""
    counts, when = Counter[str](), calendar(seed)
    for kind in HEALTHY:
        values = sampled(kind, 4 * seed, when, step)
        for name, peer in METRIC_PEERS.items():
            starts = np.array(peer(when.seconds[::step], values)) * step
            fresh = np.diff(starts, prepend=-np.inf) > 30
            counts[name] += 4 * np.sum(fresh & (starts >= HISTORY)) * WEEK / (MINUTES - HISTORY)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    seeds = range(first := parser.parse_args().seed, first + 24)
    for step in (1, 5):
        runs = [false_pages(seed, step) for seed in seeds[:8]]
        weekly = {kind: np.mean([run[kind] for run in runs], axis=0) for kind in HEALTHY}
        rows = [[kind, pages[:2].sum() / 4, pages[3:].mean()] for kind, pages in weekly.items()]
        rows.append(["all forty", np.mean([row[1] for row in rows]), sum(row[2] for row in rows)])
        rows += [[f"all forty, {name}", "", count] for name, count in peer_pages(seeds[0], step).items()]
        header = ["Metric", "First two weeks, for each series", "A week, after three"]
        show(f"False pages at a {step}-minute step (targets: 1 and 1)", header, rows)

        rows = []
        for incident in INCIDENTS:
            found = np.array([list(results(incident, seed, step)) for seed in seeds])
            paged = ~np.isnan(found[..., 0])
            medians = np.nanmedian(found, axis=(0, 1))
            rows.append(
                [
                    incident,
                    f"{paged.mean():.0%}",
                    f"{paged[:, -1].mean():.0%}",
                    *medians[:2],
                    f"{medians[2]:.0%}",
                ]
            )
        header = ["Incident", "Paged", "The eighth", "Minutes to page", "To resolve", "Error of the figures"]
        show(f"Incidents at a {step}-minute step (medians)", header, rows)

        faults = [other_faults(seed, step) for seed in seeds]
        minutes = {fault: np.array([run[fault] for run in faults]) for fault in faults[0]}
        rows = [[fault, f"{np.mean(m > 0):.0%}", np.nanmedian(m)] for fault, m in minutes.items()]
        show(f"Other faults at a {step}-minute step", ["Fault", "Paged in a day", "Median minutes"], rows)


if __name__ == "__main__":
    main()
