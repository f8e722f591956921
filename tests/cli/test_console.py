import numpy as np
import polars as pl

from online import Fleet
from online.cli.console import Console
from online.cli.episodes import Episodes
from online.cli.loop import Run
from online.sources.base import Batch, Source


class Replay(Source):
    """Two watched models go wrong in history. Only one of them is still wrong at the present."""

    name, keyed, live = "replay", True, True

    def batches(self, position, stop):
        noise = np.random.default_rng(0).normal(size=3000)
        for start, end in ((0, 2990), (2990, 2995), (2995, 3000)):
            rows = np.arange(start, end)
            for key, wrong in (("past", (rows > 1000) & (rows < 1200)), ("present", rows > 2800)):
                keys, target = pl.Series([key] * len(rows)), noise[rows] + 2 * wrong
                yield Batch(target, keys=keys, prediction=np.zeros(len(rows)), history=not start)


def test_an_alert_from_history_is_told_once_and_only_if_it_lasts(capsys):
    source, fleet = Replay(), Fleet()
    Run(source, fleet, [Console(source, Episodes(Fleet()))]).to_the_end()
    assert "excess_loss" in [alert.kind for alert in fleet.alerts("past")]
    told = [line.split(" at ")[0] for line in capsys.readouterr().err.splitlines() if " at " in line]
    assert told == ["FIRING excess_loss in present"]
