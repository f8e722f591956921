"""Chronos-Bolt's forecasts of the benchmark's series. It needs torch, and nothing of `online`.

python -m benchmarks.forecast_peer DATA chronos.npz
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.forecast_series import HORIZON, Series, hourly_series

MODEL = "amazon/chronos-bolt-small"


def chronos_forecasts(all_series: list[Series]) -> dict[str, np.ndarray]:
    """Each series' medians, by origin and horizon, from its whole past; and the CPU seconds of each call."""
    import torch
    from chronos import BaseChronosPipeline

    torch.set_num_threads(1)
    pipeline = BaseChronosPipeline.from_pretrained(MODEL, device_map="cpu")
    medians, seconds = {}, []
    for series in all_series:
        rows = []
        for origin in series.origins:
            past = torch.tensor(series.values[:origin], dtype=torch.float32)
            start = process_time()
            quantiles, _ = pipeline.predict_quantiles(past, HORIZON, quantile_levels=[0.5])
            seconds.append(process_time() - start)
            rows.append(quantiles.numpy().ravel())
        medians[series.name] = np.array(rows, float)
    return medians | {"seconds": np.array(seconds)}


if __name__ == "__main__":
    np.savez(sys.argv[2], **chronos_forecasts(hourly_series(Path(sys.argv[1]))))
