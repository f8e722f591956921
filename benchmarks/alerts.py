"""Alerts beside river's drift detectors: `python -m benchmarks.alerts [PART ...] [--seed N]`.

The parts that use public data read it from the folder that PUBLIC_DATA names.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from benchmarks import alerts_real
from benchmarks.alert_peers import MODES, PEERS, detections, episodes, monitored, show
from benchmarks.alert_streams import CHANGE_AT, CHANGES, NOISES, Rows, changing, steady
from online import Fleet

WEEK = 7 * 24 * 60  # of one-minute events


def false_alerts(seed: int, events: int = 100_000, runs: int = 10) -> None:
    """Each run has its own units. The peers take only the first two runs, at scales 1 and 100."""
    scales = [1, 100, *np.geomspace(1e-6, 1e9, runs - 2)]
    for mode in MODES:
        rows = []
        for noise in NOISES:
            ours, spikes, peers = 0, [], {peer: [] for peer in PEERS}
            for run, scale in enumerate(scales):
                X, y, prediction = steady(noise, events, seed + run, scale)
                alerts, errors = monitored(X, y, prediction if mode == "watching" else None)
                ours += len(episodes(alerts))
                spikes.append(len(alerts) - len(episodes(alerts)))
                for peer in PEERS if run < 2 else ():
                    peers[peer].append(str(len(list(detections(peer, errors)))))
            rows.append([noise, ours / runs, max(spikes), *(" / ".join(found) for found in peers.values())])
        title = f"False alerts per {events:,} events, {mode} (target: at most 1, and 30 spikes)"
        show(title, ["Noise", "Ours", "Most spikes", *PEERS], rows)


def delays(seed: int, runs: int = 40) -> None:
    """A change that is not found counts as found at the end of the stream."""
    for mode in MODES:
        rows, ratios = [], []
        for change, (kind, _) in CHANGES.items():
            starts: dict[str, list[int]] = {name: [] for name in ("ours", *PEERS)}
            right = found = 0
            for run in range(runs):
                X, y, prediction = changing(change, seed + run)
                alerts, errors = monitored(X, y, prediction if mode == "watching" else None)
                after = [alert for alert in alerts if alert.start >= CHANGE_AT]
                starts["ours"].append(episodes(after)[0].start if episodes(after) else len(y))
                found += bool(episodes(after))
                right += bool(after) and after[0].kind == kind
                for peer in PEERS:
                    starts[peer].append(
                        next((at for at in detections(peer, errors) if at >= CHANGE_AT), len(y))
                    )
            medians = [round(np.median(events)) - CHANGE_AT for events in starts.values()]
            ratios.append(medians[0] / medians[1])
            rows.append([change, f"{found / runs:.0%}", f"{right / runs:.0%}", *medians])
        show(f"Median delay in events, {mode}", ["Change", "Found", "Right kind first", "Ours", *PEERS], rows)
        target = " (target: at most 0.5)" if mode == "watching" else ""
        print(f"\nOurs over ADWIN abs, geometric mean: {np.exp(np.mean(np.log(ratios))):.2f}{target}")


def _feed(fleet: Fleet, key: int, mode: str, rows: Rows, events: int) -> np.ndarray:
    """Give a fleet the first events of one series, a minute apart. Returns the errors."""
    X, y, prediction = (part[:events] for part in rows)
    if mode == "no features":
        X, y = None, y - prediction
    times = np.datetime64("2026-01-05") + np.arange(len(y)) * np.timedelta64(1, "m")
    given = prediction if mode == "watching" else None
    return y - fleet.observe_many(np.full(len(y), key), X, y, prediction=given, time=times)


def fleet_pages(seed: int, streams: int = 3000, biased: int = 40, sampled: int = 40) -> None:
    """A week of one-minute series. The first few are Gaussian and gain a bias of 1 at a random minute."""
    noises, table = list(NOISES), []
    onsets = np.random.default_rng(seed).integers(1000, WEEK - 1000, biased)
    for mode in (*MODES, "no features"):
        fleet, false, paged, peer = Fleet(), [], 0, 0
        for key in range(streams):  # all are opened first, so that each has only its share of the budget
            _feed(fleet, key, mode, steady("Gaussian", 1, key), 1)
        for key in range(streams):
            rows = steady(noises[0 if key < biased else key % len(noises)], WEEK, seed + key)
            onset = onsets[key] if key < biased else WEEK
            rows.y[onset:] += 1
            errors = _feed(fleet, key, mode, rows, onset + 100)
            alerts = episodes(fleet.alerts(key))  # numbered from the opening event, so one ahead of `rows`
            false += [alert for alert in alerts if alert.start <= onset]
            paged += any(alert.pages for alert in alerts if alert.start > onset)
            if key >= streams - sampled:
                peer += len(list(detections("ADWIN abs", errors)))
        pages = sum(alert.pages for alert in false)
        table.append([mode, len(false), pages, f"{paged} of {biased}", peer * streams // sampled])
    header = [
        "Mode",
        "False alerts",
        "False pages",
        "Biases paged in 100 events",
        f"ADWIN abs, scaled from {sampled}",
    ]
    show(f"A week of {streams:,} one-minute series (target: at most 1 false page)", header, table)


SIMULATED = {"false": false_alerts, "delay": delays, "fleet": fleet_pages}
REAL = {"shuffled": alerts_real.shuffled, "model": alerts_real.real_model, "numenta": alerts_real.incidents}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(SIMULATED | REAL)}; by default all")
    parser.add_argument("--seed", type=int, default=1000)
    options, data = parser.parse_args(), os.environ.get("PUBLIC_DATA")
    for part in options.parts or SIMULATED | REAL:
        if part in SIMULATED:
            SIMULATED[part](options.seed)
        elif part not in REAL:
            parser.error(f"no part is called {part}")
        elif data:
            REAL[part](Path(data), options.seed)
        else:
            print(f"\nSkipped {part}: PUBLIC_DATA is not set.")


if __name__ == "__main__":
    main()
