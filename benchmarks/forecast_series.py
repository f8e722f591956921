"""The series and the origins that forecasts are scored on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

HOUR, HORIZON, ORIGINS = 3600, 24, 12
LEAST_HOURS, FIRST_ORIGIN = 24 * 24, 15 * 24


class Series(NamedTuple):
    name: str
    times: np.ndarray
    values: np.ndarray  # NaN for an hour without events
    origins: np.ndarray  # each is the first hour to forecast

    def truth(self) -> np.ndarray:
        return self.values[self.origins[:, None] + np.arange(HORIZON)]


def hourly_series(data: Path) -> list[Series]:
    """Hourly means of each series that spans 24 days or more, in order of name."""
    found = []
    for path in sorted((data / "incidents").glob("*/*.parquet")):
        table = pq.read_table(path)
        times, values = table["time"].to_numpy(), table["value"].to_numpy().astype(float)
        hours = (times[np.isfinite(values)] // HOUR).astype(int)
        first = hours.min()
        with np.errstate(invalid="ignore"):
            means = np.bincount(hours - first, values[np.isfinite(values)]) / np.bincount(hours - first)
        if len(means) >= LEAST_HOURS:
            origins = np.linspace(FIRST_ORIGIN, len(means) - HORIZON, ORIGINS).astype(int)
            name = f"{path.parent.name}/{path.stem}"
            found.append(Series(name, (first + np.arange(len(means))) * float(HOUR), means, origins))
    return found
