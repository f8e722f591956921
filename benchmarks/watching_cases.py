"""Gradient boosting deployed on the public streams, and the faults that can befall it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

STREAMS = ("air_quality", "beijing_pm25", "bike_hour", "elec2_price")  # those of over 6,000 rows
TRAINING_ROWS = 6000
SHORTEST_LIFE = 4000


@cache
def read(data: Path, name: str) -> pd.DataFrame:
    """The two streams that have a category get it back as text."""
    table = pd.read_csv(data / "streams" / f"{name}.csv").astype(float)
    if name == "bike_hour":
        table["workingday"] = table["workingday"].map({0: "off", 1: "work"})
    if name == "beijing_pm25":
        winds = table.filter(like="wind_")
        wind = winds.idxmax(axis=1).str.removeprefix("wind_").where(winds.any(axis=1), "calm")
        table = table.drop(columns=winds.columns).assign(wind=wind)
    return table


class Model:
    def __init__(self, X: pd.DataFrame, y: np.ndarray, seed: int = 0) -> None:
        from lightgbm import LGBMRegressor  # it needs OpenMP, which tests without the public data do without

        self.levels = {name: sorted(X[name].unique()) for name in X if X[name].dtype != float}
        self.trees = LGBMRegressor(n_jobs=1, verbose=-1, random_state=seed, importance_type="gain")
        self.trees.fit(self._coded(X), y)

    def _coded(self, X: pd.DataFrame) -> pd.DataFrame:
        known = {name: X[name].where(X[name].isin(levels)) for name, levels in self.levels.items()}
        return X.assign(**{name: pd.Categorical(known[name], self.levels[name]) for name in known})

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        return self.trees.predict(self._coded(X))

    def relies_on(self) -> list[str]:
        """Its three weightiest numbers, and any text."""
        ranked = [self.trees.feature_name_[at] for at in np.argsort(-self.trees.feature_importances_)]
        return [name for name in ranked if name not in self.levels][:3] + list(self.levels)


class Deployment:
    """A model, its training rows, and the rows that it then serves. A seed shuffles them; None keeps their order."""

    def __init__(self, data: Path, name: str, seed: int | None, events: int | None = None) -> None:
        table = read(data, name)
        if seed is not None:
            table = table.sample(frac=1, random_state=seed)
        X, y = table.drop(columns="y").reset_index(drop=True), table["y"].to_numpy()
        split = min(TRAINING_ROWS, len(y) - SHORTEST_LIFE) if seed is not None else len(y) // 2
        live = slice(split, None if events is None else split + events)
        self.training = X[:split], y[:split]
        self.model = Model(*self.training)
        self.X, self.y = X[live].reset_index(drop=True), y[live]
        self.prediction = self.model(self.X)

    def worsened(self, factor: float, rng: np.random.Generator, bias: float = 0.0) -> np.ndarray:
        """Biased predictions, mixed with those of other rows until the mean absolute error is so many times theirs."""
        right = self.prediction + bias
        wrong, error = rng.permutation(right), np.abs(self.y - right).mean()
        mixes = (right + part * (wrong - right) for part in np.arange(0, 20, 0.005))
        return next(mix for mix in mixes if np.abs(self.y - mix).mean() >= factor * error)

    def retrained(self, rng: np.random.Generator) -> np.ndarray:
        """The predictions of an equally good model."""
        X, y = self.training
        kept = rng.random(len(y)) < 0.95
        return Model(X[kept], y[kept], seed=1)(self.X)


# What becomes of a column.
NUMBER_FAULTS: dict[str, Callable[[pd.Series], object]] = {
    "null": lambda values: np.nan,
    "stuck": lambda values: values.iloc[0],
    "unit × 1,000": lambda values: values * 1000,
    "unit ÷ 100": lambda values: values / 100,
    "unit × 1.8 + 32": lambda values: values * 1.8 + 32,
}
TEXT_FAULTS: dict[str, Callable[[pd.Series], object]] = {
    "null": lambda values: None,
    "stuck": lambda values: values.iloc[0],
    "renamed": lambda values: values.str.swapcase(),
}
