"""Watching gradient boosting on real streams, beside ADWIN: `python -m benchmarks.watching [PART ...] [--seed N]`.

It reads the public data from the folder that PUBLIC_DATA names. Rows are shuffled unless a part says otherwise.
ADWIN gets the absolute error, in units of the healthy model's mean.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.alert_peers import detections, show
from benchmarks.watching_cases import NUMBER_FAULTS, STREAMS, TEXT_FAULTS, Deployment, Model, read
from online import Alert, Monitor

AT, EVENTS = 3000, 4000  # when a fault comes, and how long a run is
AFTER = np.arange(EVENTS) >= AT
NEVER = EVENTS - AT


def watched(X, y, prediction, **rest) -> Monitor:
    monitor = Monitor()
    monitor.observe_many(X, y, prediction=prediction, **rest)
    return monitor


def deployments(
    data: Path, name: str, seed: int, runs: int
) -> Iterator[tuple[Deployment, np.random.Generator]]:
    for run in range(seed, seed + runs):
        yield Deployment(data, name, run, EVENTS), np.random.default_rng(run)


def delay(events: Iterable[int | None], at: int = AT) -> int:
    return min((event - at for event in events if event is not None and event >= at), default=NEVER)


def adwin(y: np.ndarray, prediction: np.ndarray) -> list[int]:
    errors = y - prediction
    return list(detections("ADWIN abs", errors / np.abs(errors[:AT]).mean()))


def within(delays: list[int], events: int) -> list[str | int]:
    return [f"{sum(one <= events for one in delays)} of {len(delays)}", round(np.median(delays))]


def pages(alerts: list[Alert]) -> int:
    return sum(alert.pages for alert in alerts)


def shares(data: Path, seed: int, runs: int = 3, events: int = 6000) -> None:
    rows = []
    for name in STREAMS:
        figures = []
        for run in range(seed, seed + runs):
            table = read(data, name).sample(frac=1, random_state=run)[: events + 1300]
            X, y = table.drop(columns="y"), table["y"].to_numpy()
            seen, ahead = slice(300, 300 + events), slice(300 + events, None)
            prediction = Model(X[:300], y[:300])(X)
            monitor = watched(X[seen], y[seen], prediction[seen])
            share = monitor.report().correctable_share
            corrected = monitor.score_many(X[ahead], y[ahead], prediction=prediction[ahead]).corrected
            losses = [np.sum((y[ahead] - one) ** 2) for one in (Model(X[seen], y[seen])(X[ahead]), corrected)]
            gain, realised = 1 - np.array(losses) / np.sum((y - prediction)[ahead] ** 2)
            figures.append([share, gain, realised, abs(share - gain), abs(share - realised)])
        rows.append([name, *np.mean(figures, axis=0).round(2).tolist()])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0).round(2).tolist()])
    header = [
        "Stream",
        "Share",
        "Gain from refitting",
        "Gain from `correct`",
        "Gap to refitting",
        "Gap to `correct`",
    ]
    show("A model fitted on 300 rows (target: gaps of at most 0.1)", header, rows)


def releases(data: Path, seed: int, runs: int = 10) -> None:
    rows = []
    for name in STREAMS:
        ours, peer, equal, canary, lost = [], [], 0, 0, 0
        for live, rng in deployments(data, name, seed, runs):
            released, tried = (
                np.where(AFTER, "v2", "v1"),
                np.where(AFTER & (rng.random(EVENTS) < 0.05), "v2", "v1"),
            )
            bad, good = np.where(AFTER, live.worsened(1.5, rng), live.prediction), live.retrained(rng)
            ours.append(
                delay(one.paged_at for one in watched(live.X, live.y, bad, model_version=released).alerts)
            )
            peer.append(delay(adwin(live.y, bad)))
            for versions in (released, tried):
                mixed = np.where(versions == "v2", good, live.prediction)
                paged = pages(watched(live.X, live.y, mixed, model_version=versions).alerts)
                equal, canary = equal + paged * (versions is released), canary + paged * (versions is tried)
                raised = live.y + 2 * np.abs(live.y - mixed).mean() * (np.arange(EVENTS) >= AT - 1000)
                alerts = watched(live.X, raised, mixed, model_version=versions).alerts
                lost += not any(one.pages and one.start < AT and one.end is None for one in alerts)
        rows.append([name, *within(ours, 200), *within(peer, 200), equal, canary, lost])
    header = [
        "Stream",
        "1.5×: paged in 200",
        "Median",
        "ADWIN",
        "Median",
        "Equal: pages",
        "Canary: pages",
        "Alerts lost",
    ]
    show("Releases (target: a bad one pages within 200 events, and no other does)", header, rows)


def inputs(data: Path, seed: int, runs: int = 3) -> None:
    """Labels stop when the fault comes, except for ADWIN, which needs them and names nothing."""
    ours, peer = defaultdict(list), defaultdict(list)
    for name in STREAMS:
        for live, _ in deployments(data, name, seed, runs):
            for feature in live.model.relies_on():
                is_text = feature in live.model.levels
                for fault, broken in (TEXT_FAULTS if is_text else NUMBER_FAULTS).items():
                    X = live.X.assign(**{feature: live.X[feature].mask(AFTER, broken(live.X[feature]))})
                    prediction, case = live.model(X), f"{'text' if is_text else 'number'}: {fault}"
                    alerts = watched(X, np.where(AFTER, np.nan, live.y), prediction).alerts
                    ours[case].append(delay(one.start for one in alerts if one.features[:1] == [feature]))
                    peer[case].append(delay(adwin(live.y, prediction)))
    rows = [[case, *within(ours[case], 200), *within(peer[case], 200)] for case in ours]
    header = ["Fault", "Named first in 200", "Median", "ADWIN, with labels", "Median"]
    show("A broken feature, before any label (target: named first in 90%)", header, rows)


def standing(data: Path, seed: int, runs: int = 10) -> None:
    """The standing alert is advice, on a model that was always biased; or a page, for a bias that came."""
    rows = []
    for name in STREAMS:
        ours, peer = defaultdict(list), []
        for live, rng in deployments(data, name, seed, runs):
            bias = np.abs(live.y - live.prediction).mean()
            for case, offset in (("advice", bias), ("page", 2 * bias * (np.arange(EVENTS) >= AT - 1000))):
                faulty = live.prediction - offset
                faulty = np.where(AFTER, live.worsened(2, rng, faulty[-1] - live.prediction[-1]), faulty)
                alerts = watched(live.X, live.y, faulty).alerts
                ours[case].append(delay(one.paged_at for one in alerts))
            peer.append(delay(adwin(live.y, faulty)))
        rows.append([name, *within(ours["advice"], 200), *within(ours["page"], 200), *within(peer, 200)])
    header = ["Stream", "During advice", "Median", "During a page", "Median", "ADWIN, the latter", "Median"]
    show("The error doubles while an alert fires (target: a new page within 200 events)", header, rows)


def until_named(X, y, prediction, feature: str, step: int = 20) -> int:
    """An alert may name its segment some time after it fires."""
    monitor = watched(X[:AT], y[:AT], prediction[:AT])
    for end in range(AT + step, EVENTS, step):
        rows = slice(end - step, end)
        monitor.observe_many(X[rows], y[rows], prediction=prediction[rows])
        if any(
            (alert.segment or "").startswith(f"{feature} ") for alert in monitor.alerts if alert.end is None
        ):
            return end - AT
    return NEVER


def segments(data: Path, seed: int, runs: int = 10) -> None:
    """A city is one of eight, drawn at random. An hour band is three hours, from any hour between 6 and 19."""
    rows = []
    for name, feature in [
        *((name, "city") for name in STREAMS),
        ("bike_hour", "hr"),
        ("beijing_pm25", "hour"),
    ]:
        ours, peer = [], []
        for live, rng in deployments(data, name, seed, runs):
            X, first = live.X.assign(city=rng.choice(list("ABCDEFGH"), EVENTS)), rng.integers(6, 20)
            inside = X["city"] == "C" if feature == "city" else X[feature].between(first, first + 2)
            y = np.where(AFTER & inside, 0.75 * live.y, live.y)
            ours.append(until_named(X, y, live.prediction, feature))
            peer.append(delay(adwin(y, live.prediction)))
        rows.append([name, feature, *within(ours, 400), *within(peer, 400)])
    header = ["Stream", "Segment", "Named in 400", "Median", "ADWIN, unnamed", "Median"]
    show("An eighth of the traffic falls by 25% (target: named within 400 events)", header, rows)


def healthy(data: Path, seed: int, runs: int = 5, events: int = 50_000) -> None:
    """The live rows are drawn again and again, in new orders."""
    rows = []
    for name in STREAMS:
        alerts, peer = [], 0
        for run in range(seed, seed + runs):
            live = Deployment(data, name, run)
            drawn = np.random.default_rng(run).integers(len(live.y), size=events)
            alerts += watched(live.X.iloc[drawn], live.y[drawn], live.prediction[drawn]).alerts
            peer += len(adwin(live.y[drawn], live.prediction[drawn]))
        kinds = [alert.kind for alert in alerts]
        rows.append([name, pages(alerts), kinds.count("input"), kinds.count("excess_loss"), peer])
    show(
        f"A healthy model, {runs} × {events:,} events (target: no page)",
        ["Stream", "Pages", "Input alerts", "Advice", "ADWIN"],
        rows,
    )


def in_order(data: Path, seed: int, faults: int = 12) -> None:
    """The model is fitted on the first half of the rows, and serves the second. Faults double its every error."""
    rows = []
    for name in STREAMS:
        live = Deployment(data, name, None)
        alerts, events = watched(live.X, live.y, live.prediction).alerts, len(live.y)
        paging, delays = np.zeros(events, bool), []
        for alert in alerts:
            paging[alert.paged_at : alert.end] |= alert.pages
        for at in np.random.default_rng(seed).integers(NEVER, events - NEVER, faults).tolist():
            y = np.where(np.arange(events) >= at, 2 * live.y - live.prediction, live.y)
            found = watched(*(part[: at + NEVER] for part in (live.X, y, live.prediction))).alerts
            delays.append(delay((alert.paged_at for alert in found), at))
        broken = 5000 * sum(alert.kind == "input" for alert in alerts) / events
        peer = len(adwin(live.y, live.prediction))
        rows.append([name, events, pages(alerts), f"{paging.mean():.0%}", broken, peer, *within(delays, 200)])
    header = ["Stream", "Events", "Pages", "Time paging", "Input alerts per 5,000", "ADWIN's detections"]
    title = "An untouched model, in time order (target: paging 15% of the time, and 1 input alert)"
    show(title, [*header, "Doubled: paged in 200", "Median"], rows)


PARTS = {part.__name__: part for part in (shares, releases, inputs, standing, segments, healthy, in_order)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    if "PUBLIC_DATA" not in os.environ:
        parser.error("set PUBLIC_DATA to the folder of the public data")
    for part in options.parts or PARTS:
        PARTS[part](Path(os.environ["PUBLIC_DATA"]), options.seed)


if __name__ == "__main__":
    main()
