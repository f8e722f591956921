"""Alerts beside river's drift detectors: `python -m benchmarks.alerts [PART ...] [--seed N]`.

The parts that use public data read it from the folder that ONLINE_DATA names.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from benchmarks import alerts_real
from benchmarks.alert_peers import MODES, PEERS, detections, episodes, monitored, show
from benchmarks.alert_streams import CHANGE_AT, CHANGES, NOISES, changing, steady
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
        title = f"False alerts per {events:,} events, {mode} (target: at most 1, and 5 spikes)"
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


def fleet_pages(seed: int, streams: int = 3000, biased: int = 40) -> None:
    """A week of one-minute series. The first few are Gaussian and gain a bias of 1 at a random minute."""
    noises, rows = list(NOISES), []
    onsets = np.random.default_rng(seed).integers(1000, WEEK - 1000, biased)
    times = np.datetime64("2026-01-05") + np.arange(WEEK) * np.timedelta64(1, "m")
    for mode in (*MODES, "no features"):
        fleet, alerts, pages, peer, waits = Fleet(), 0, 0, 0, []
        for i in range(streams):  # opened first, so that each has only its share of the budget
            fleet.observe(
                i,
                None if mode == "no features" else {"x0": 0.0},
                None,
                time=times[0],
                prediction=0.0 if mode == "watching" else None,
            )
        for i in range(streams):
            X, y, prediction = steady(noises[0 if i < biased else i % len(noises)], WEEK, seed + i)
            onset = onsets[i] if i < biased else WEEK
            y[onset:] += 1
            if mode == "no features":
                X, y = None, y - prediction
            given = prediction if mode == "watching" else None
            # The row that opened the stream was skipped, but it has a number.
            early = slice(onset + 100)
            served = fleet.observe_many(
                np.full(WEEK, i)[early],
                None if X is None else X[early],
                y[early],
                prediction=None if given is None else given[early],
                time=times[early],
            )
            found = episodes(fleet.alerts(i))
            false = [alert for alert in found if alert.start <= onset]
            alerts, pages = alerts + len(false), pages + sum(alert.pages for alert in false)
            if i < biased:
                waits.append(any(alert.pages for alert in found if alert.start > onset))
            elif i < biased + 5 * len(noises):
                peer += len(list(detections("ADWIN abs", y - served)))
        rows.append([mode, alerts, pages, f"{sum(waits)} of {biased}", peer * streams // (5 * len(noises))])
    header = [
        "Mode",
        "False alerts",
        "False pages",
        "Bias pages within 100 events",
        "ADWIN abs, scaled from 40 series",
    ]
    show(f"A week of {streams:,} one-minute series (target: at most 1 false page)", header, rows)


SIMULATED = {"false": false_alerts, "delay": delays, "fleet": fleet_pages}
REAL = {"shuffled": alerts_real.shuffled, "model": alerts_real.real_model, "incidents": alerts_real.incidents}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(SIMULATED | REAL)}; by default all")
    parser.add_argument("--seed", type=int, default=1000)
    options, data = parser.parse_args(), os.environ.get("ONLINE_DATA")
    for part in options.parts or SIMULATED | REAL:
        if part in SIMULATED:
            SIMULATED[part](options.seed)
        elif part not in REAL:
            parser.error(f"no part is called {part}")
        elif data:
            REAL[part](Path(data), options.seed)
        else:
            print(f"\nSkipped {part}: ONLINE_DATA is not set.")


if __name__ == "__main__":
    main()
