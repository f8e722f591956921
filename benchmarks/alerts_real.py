"""The alert benchmarks on public data."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.alert_peers import MODES, PEERS, detections, episodes, monitored, show
from online import Monitor

WEEK = 168  # of hourly events


def shuffled(data: Path, seed: int, runs: int = 10) -> None:
    """The watched model is least squares on the whole file. It deserves advice, so only its pages count."""
    rows = []
    for path in sorted((data / "streams").glob("*.csv")):
        table, counts = pd.read_csv(path).to_numpy(float), Counter[str]()
        for run in range(runs):
            mixed = np.random.default_rng(seed + run).permutation(table)
            X, y = mixed[:, :-1], mixed[:, -1]
            design = np.column_stack([np.ones(len(y)), X - X.mean(axis=0)])
            fitted = design @ np.linalg.lstsq(design, y)[0]
            for mode in MODES:
                alerts, errors = monitored(X, y, fitted if mode == "watching" else None)
                counts[mode] += sum(alert.pages or mode == "predicting" for alert in episodes(alerts))
            for peer in PEERS if run == 0 else ():
                counts[peer] = runs * len(list(detections(peer, errors)))
        rows.append([path.stem, *(1e5 * counts[name] / (runs * len(table)) for name in (*MODES, *PEERS))])
    show("Alerts per 100,000 shuffled rows (target: at most 1)", ["Stream", *MODES, *PEERS], rows)


def score_incidents(starts: list[int], windows: list[range], rows: int) -> Counter[str]:
    found, false, previous = set(), 0, -np.inf
    for start in sorted(start for start in starts if start >= min(750, 0.15 * rows)):
        inside = {window for window in windows if start in window}
        found |= inside
        if not inside:
            false += start - previous > 12
            previous = start
    return Counter(found=len(found), windows=len(windows), false=false)


def f1(score: Counter[str]) -> float:
    return 2 * score["found"] / (score["found"] + score["windows"] + score["false"])


def metric_files(data: Path) -> list[tuple[np.ndarray, np.ndarray, list[range]]]:
    """Each Numenta file's values, times and incident windows, in order of name."""
    files = []
    for name, spans in sorted(json.loads((data / "metrics" / "windows.json").read_text()).items()):
        table = pd.read_csv(data / "metrics" / name, parse_dates=["timestamp"])
        inside = [np.flatnonzero(table["timestamp"].between(*span)) for span in spans]
        windows = [range(rows[0], rows[-1] + 1) for rows in inside]
        files.append((table["value"].to_numpy(float), table["timestamp"].to_numpy(), windows))
    return files


def incidents(data: Path, seed: int) -> None:
    scores: dict[str, list[Counter[str]]] = {}
    for values, times, windows in metric_files(data):
        alerts, errors = monitored(None, values, time=times)
        past = pd.Series(values).shift().rolling(288, min_periods=30)
        starts = {
            "Ours": [alert.start for alert in alerts],
            **{f"{peer}, our predictor's error": list(detections(peer, errors)) for peer in PEERS},
            "ADWIN, the values": list(detections("ADWIN signed", values)),
            "Rolling three-sigma band": list(np.flatnonzero(abs(values - past.mean()) > 3 * past.std())),
        }
        for name, events in starts.items():
            scores.setdefault(name, []).append(score_incidents(events, windows, len(values)))
    rows = []
    for name, files in scores.items():
        pooled, odd, even = (sum(part, Counter()) for part in (files, files[::2], files[1::2]))
        rows.append(
            [
                name,
                f"{pooled['found']} of {pooled['windows']}",
                pooled["false"],
                *map(f1, (pooled, odd, even)),
            ]
        )
    header = ["Detector", "Found", "False alerts", "F1", "F1, odd files", "F1, even files"]
    show("Numenta files (target: F1 at least 0.55)", header, rows)


class Bikes:
    """Hourly rentals, and gradient boosting trained on the rows before some week."""

    def __init__(self, data: Path, seed: int) -> None:
        table = pd.read_csv(data / "as-saved" / "hour.csv", parse_dates=["dteday"])
        self.times = (table["dteday"] + pd.to_timedelta(table["hr"], unit="h")).to_numpy()
        self.X = table.drop(columns=["instant", "dteday", "casual", "registered", "cnt"])
        self.y = table["cnt"].to_numpy(float)
        self._seed, self._predictions = seed, dict[int, np.ndarray]()

    def predictions(self, trained_until: int) -> np.ndarray:
        if trained_until not in self._predictions:
            rows = slice(trained_until * WEEK)
            model = HistGradientBoostingRegressor(random_state=self._seed).fit(self.X[rows], self.y[rows])
            self._predictions[trained_until] = model.predict(self.X)
        return self._predictions[trained_until]

    def watch(self, y: np.ndarray, prediction: np.ndarray, first_week: int, end_week: int) -> Monitor:
        monitor, rows = Monitor(), slice(first_week * WEEK, end_week * WEEK)
        monitor.observe_many(self.X[rows], y[rows], prediction=prediction[rows], time=self.times[rows])
        return monitor

    def faults(self, week: int) -> dict[str, np.ndarray]:
        faulty = np.arange(len(self.y)) >= week * WEEK
        return {
            "untouched": self.y,
            "shifted by an hour": np.where(faulty, np.roll(self.y, 1), self.y),
            "raised by 20%": np.where(faulty, 1.2 * self.y, self.y),
        }


def real_model(data: Path, seed: int) -> None:
    bikes, weeks = Bikes(data, seed), range(56, 100, 4)
    results: dict[str, list[tuple[bool, float, bool]]] = {}
    for week in weeks:  # the model goes live at `week`, and the fault comes three weeks later
        prediction = bikes.predictions(week)
        for fault, y in bikes.faults(week + 3).items():
            report = bikes.watch(y, prediction, week, week + 4).report()
            errors = (y - prediction)[week * WEEK : (week + 4) * WEEK]
            peer = any(at >= 3 * WEEK for at in detections("ADWIN abs", errors))
            results.setdefault(fault, []).append(
                ("excess_loss" in report.firing, report.correctable_share, peer)
            )
    rows = []
    for fault, runs in results.items():
        firing, shares, peer = np.array(runs).T
        higher = int(np.sum(shares > np.array(results["untouched"])[:, 1]))
        rows.append([fault, int(firing.sum()), f"{np.median(shares):.0%}", higher, int(peer.sum())])
    header = ["Demand", "excess_loss firing", "Median share", "Share above untouched", "ADWIN abs detects"]
    show(f"Gradient boosting, a week after a fault, of {len(weeks)} dates", header, rows)

    rows = []
    for age in (1, 4, 13):  # the watched model is always `age` weeks older than one retrained every week
        prediction = np.zeros(len(bikes.y))
        for week in range(66, 103):
            prediction[week * WEEK :] = bikes.predictions(week - age)[week * WEEK :]
        shares, gains = [], []
        for week in range(70, 103):
            shares.append(bikes.watch(bikes.y, prediction, 66, week).report().correctable_share)
            coming = slice(week * WEEK, (week + 1) * WEEK)
            old, new = (np.mean((bikes.y - p)[coming] ** 2) for p in (prediction, bikes.predictions(week)))
            gains.append(1 - new / old)
        rows.append(
            [age, f"{np.median(shares):.0%}", f"{np.median(gains):.0%}", np.corrcoef(shares, gains)[0, 1]]
        )
    header = [
        "Model's age in weeks",
        "Median correctable share",
        "Median gain from retraining",
        "Correlation",
    ]
    show("The share at the end of a week, and what retraining gained in the next", header, rows)
