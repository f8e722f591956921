"""Streams that no linear model fits."""

import numpy as np


def bent(rows, seed=0):
    """Features, targets and their means: a wave, a product and a slope, with noise of variance 0.25."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(rows, 5))
    mean = 2 * np.sin(5 * X[:, 0]) + 4 * X[:, 1] * X[:, 2] + X[:, 3]
    return X, mean + 0.5 * rng.normal(size=rows), mean


def stores(rows, levels, seed=0, spread=2.0):
    """A table with a text feature whose levels each have an effect, and targets with noise of variance 1."""
    rng = np.random.default_rng(seed)
    store, price = rng.integers(levels, size=rows), rng.normal(size=rows)
    y = spread * rng.normal(size=levels)[store] + price + rng.normal(size=rows)
    return {"store": [f"s{number}" for number in store.tolist()], "price": price}, y


def mixed(rows, seed=0):
    """All at once: a bend, many levels, gaps, and a feature that comes late."""
    X, y, _ = bent(rows, seed)
    table, effects = stores(rows, 900, seed + 1)
    X[::23, 1] = np.nan
    table |= {f"x{j}": column for j, column in enumerate(X.T)}
    table["late"] = ["early" if row < rows // 2 else f"v{row % 3}" for row in range(rows)]
    return table, y + effects


def rows_of(table):
    return [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]


def part(table, rows):
    return {name: column[rows] for name, column in table.items()}


def mean_square(errors):
    return float(np.mean(np.square(errors)))
