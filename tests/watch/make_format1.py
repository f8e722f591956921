"""Writes the states of test_upgrade.py. Run it with release 0.1.0, which saves format 1."""

import gzip
from pathlib import Path

import numpy as np

from online import Monitor

SAVED_AT = 1500
FAULTS = {
    "healthy": lambda noise: 0 * noise,
    "excess_loss": lambda noise: 0 * noise + 2,
    "noise": lambda noise: 2 * noise,
}


def rows(fault, mended_at):
    rng, events = np.random.default_rng(0), np.arange(4000)
    X, noise = rng.normal(size=(4000, 2)), rng.laplace(size=4000)
    prediction = X.sum(axis=1)
    return (
        X,
        prediction + noise + FAULTS[fault](noise) * ((events >= 1000) & (events < mended_at)),
        prediction,
    )


if __name__ == "__main__":
    for fault in FAULTS:
        monitor, path = Monitor(), Path(__file__).with_name(f"{fault}-1.state.gz")
        monitor.observe_many(*(part[:SAVED_AT] for part in rows(fault, SAVED_AT)), model_version="v1")
        monitor.save(path)
        path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
