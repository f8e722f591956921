"""Puts an absurd value in each field of a saved stream in turn, and uses whatever loads.

    python -m tests.state.impossible [floats]

Prints each field that crashes, hangs or raises anything but `StateError`. Kernels may write anywhere, so each
trial that ends badly costs a child process.
"""

import os
import signal
import sys

import numpy as np

from online import Fleet, StateError
from online.kernels.compiler.records import layout
from online.kernels.stream import Stream
from online.tracking.fleet.overview import overview

ROWS = 700


def feed(fleet, key, rows):
    n = np.arange(rows.start, rows.stop)
    X = None if key == "metric" else np.column_stack([np.sin(n), np.cos(3 * n)])
    y = np.sin(n) ** 2 + np.sin(n * n) / 9 + 5 * (n % ROWS > 680)
    given = np.sin(n) ** 2 if key == "watched" else None
    fleet.observe_many(key, X, y, given, 3600.0 * n, None if given is None else "1")


def use(data, key):
    try:
        fleet = Fleet.load(data)
    except StateError:
        return
    fleet.report(key), fleet.alerts(key), overview(fleet).page()
    feed(fleet, key, range(ROWS, ROWS + 70))
    fleet.report(key), fleet.alerts(key)


def trials(floats):
    for key in ("metric", "robust", "watched"):
        fleet = Fleet(alpha=1.5 if key == "robust" else 2, threads=1)
        feed(fleet, key, range(ROWS))
        use(fleet.to_bytes(), key)
        for name, place in layout(Stream, **fleet.tracker(key).state.sizes).places.items():
            if (place.dtype != "i8") == floats and all(place.shape):
                yield from (
                    (fleet, key, name, place, value) for value in (10**12, -(10**12), *[np.nan] * floats)
                )


def attempt(fleet, key, name, place, value):
    values = place.of(fleet.tracker(key).state.words)
    kept, values[...] = values.copy(), value
    data, values[...] = fleet.to_bytes(), kept
    signal.alarm(20)
    try:
        use(data, key)
    except Exception as error:
        print(f"{key}: {name} = {value}: {error!r:.100}", flush=True)


def main(floats):
    waiting = list(trials(floats))
    while waiting:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            for trial in waiting:
                attempt(*trial)
                os.write(writer, b".")
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as progress:
            del waiting[: len(progress.read())]
        if status := os.waitpid(child, 0)[1]:
            _, key, name, _, value = waiting.pop(0)
            print(f"{key}: {name} = {value}: {signal.Signals(os.WTERMSIG(status)).name}", flush=True)


if __name__ == "__main__":
    main("floats" in sys.argv)
