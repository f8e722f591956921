"""False alerts, delays and real incidents: small versions of benchmarks/alerts.py, on other seeds."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from benchmarks import incidents
from benchmarks.alert_peers import episodes, monitored
from benchmarks.alert_streams import CHANGE_AT, CHANGES, NOISES, changing, steady


@pytest.mark.parametrize("noise", NOISES)
def test_false_alerts_keep_the_budget(noise):
    false = 0
    for seed, scale in enumerate([1e-6, 1, 1e6]):
        X, y, _prediction = steady(noise, 100_000, seed, scale)
        alerts, _ = monitored(X, y)
        false += len(episodes(alerts))
        assert len(alerts) - len(episodes(alerts)) <= (noise != "Gaussian") * 30
    assert false <= 3


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("noise", ["Laplace", "t(3)", "AR(1), 0.8"])
def test_other_losses_are_quiet_and_then_find_a_bias(noise, alpha):
    X, y, _prediction = steady(noise, 52_000, 0)
    y[50_000:] += 2
    (alert,) = episodes(monitored(X, y, alpha=alpha)[0])
    assert alert.kind == "excess_loss"
    assert 50_000 <= alert.start < 50_500


def test_a_target_that_is_mostly_zero_keeps_the_budget():
    false = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = (rng.random(100_000) < 0.02) * rng.exponential(size=100_000)
        false += len(episodes(monitored(None, y)[0]))
    assert false <= 5


@pytest.mark.parametrize(
    ("change", "most"), list(zip(CHANGES, [150, 50, 280, 100, 650, 100, 45], strict=True))
)
def test_changes_are_found_soon_and_named_rightly(change, most):
    firsts = []
    for seed in range(20):
        X, y, _prediction = changing(change, seed)
        firsts.append(next(a for a in monitored(X, y)[0] if a.start >= CHANGE_AT))
    assert np.median([alert.start for alert in firsts]) - CHANGE_AT < most
    assert sum(alert.kind == CHANGES[change][0] for alert in firsts) >= 18


def test_shuffled_real_streams_are_quiet(data_dir):
    false = rows = 0
    for path in (data_dir / "streams").glob("*.csv"):
        table = np.random.default_rng(0).permutation(pd.read_csv(path).to_numpy(float))
        false, rows = false + len(episodes(monitored(table[:, :-1], table[:, -1])[0])), rows + len(table)
    assert rows > 100_000
    assert false <= 1


@pytest.mark.parametrize(("name", "least"), [("aiops", 0.65), ("wsd", 0.75), ("microsoft", 0.45)])
def test_real_incidents_are_found(data_dir, name, least):
    found = sum(
        (incidents.ours(series)[0] for series in incidents.series_of(data_dir, name, True)), Counter()
    )
    assert incidents.f1(found) >= least
