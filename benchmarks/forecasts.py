"""Forecasts a day ahead, beside Chronos-Bolt and "the same hour yesterday".

python -m benchmarks.forecasts DATA [--half even] [--chronos saved.npz]
"""

import argparse
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.alert_peers import show
from benchmarks.forecast_peer import chronos_forecasts
from benchmarks.forecast_series import HORIZON, Series, hourly_series
from online import Monitor

HALVES = {"odd": slice(1, None, 2), "even": slice(0, None, 2), "all": slice(None)}


def our_forecasts(series: Series) -> tuple[np.ndarray, float]:
    """The prediction and the interval's ends, by origin and horizon; and the mean CPU seconds of a forecast."""
    monitor, start = Monitor(), 0
    results, seconds = [], 0.0
    for origin in series.origins:
        hours = start + np.flatnonzero(np.isfinite(series.values[start:origin]))
        monitor.observe_many(None, series.values[hours], time=series.times[hours])
        start, asked = origin, series.times[origin : origin + HORIZON]
        began = process_time()
        results.append(tuple(monitor.forecast(asked)))
        seconds += process_time() - began
    return np.array(results).transpose(1, 0, 2), seconds / len(results)


def yesterday(series: Series) -> np.ndarray:
    """Where yesterday's hour is missing, the latest day that has it."""
    values = series.values.copy()
    for hour in np.flatnonzero(np.isnan(values[24:])) + 24:
        values[hour] = values[hour - 24]
    return values[series.origins[:, None] + np.arange(HORIZON) - 24]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=HALVES, default="odd", help="the method was developed on the even")
    parser.add_argument("--chronos", type=Path, help="what benchmarks.forecast_peer saved")
    options = parser.parse_args()
    chosen = hourly_series(options.data)[HALVES[options.half]]
    chronos = np.load(options.chronos) if options.chronos else chronos_forecasts(chosen)

    our_forecasts(chosen[0])  # compiles
    errors, covered, seconds = [], [], []
    for series in chosen:
        truth, ((prediction, lower, upper), taken) = series.truth(), our_forecasts(series)
        forecasts = prediction, chronos[series.name], yesterday(series)
        errors.append([np.nanmean(np.abs(forecast - truth)) for forecast in forecasts])
        covered.append(np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper)))
        seconds.append(taken)

    ratios, sets = np.log(errors), np.array([series.name.split("/")[0] for series in chosen])
    groups = {name: sets == name for name in dict.fromkeys(sets)} | {"all": sets != ""}
    show(
        "Mean absolute error over Chronos-Bolt small's, geometric mean (target: at most 1.0)",
        ["Set", "Series", "online", "The same hour yesterday"],
        [
            [
                name,
                int(rows.sum()),
                *(f"{r:.2f}" for r in np.exp((ratios - ratios[:, [1]])[rows].mean(0))[::2]),
            ]
            for name, rows in groups.items()
        ],
    )
    coverage = np.nanmean(np.concatenate(covered), axis=0)
    print(
        f"90% intervals cover {coverage.min():.1%} to {coverage.max():.1%}, by horizon (target: 85% to 95%)"
    )
    ours, theirs = np.mean(seconds), np.mean(chronos["seconds"])
    print(
        f"CPU time: {ours * 1e3:.2f} ms against {theirs * 1e3:.0f} ms, 1/{theirs / ours:.0f} (target: 1/100)"
    )


if __name__ == "__main__":
    main()
