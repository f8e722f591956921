"""Bring your own loss: choose a stock level when a lost sale costs three times as much as a spare unit."""

import numpy as np

from online.erm import ERMTracker, FiniteClass


def cost(demand, stock):
    return np.maximum(3 * (demand - stock), stock - demand)


def worst_cost(demand):
    return np.maximum(3 * demand, 40)


tracker = ERMTracker(FiniteClass(cost, worst_cost, actions=range(41)), order=1)
tracker.observe_many(np.random.default_rng(0).poisson(12, size=200_000))

report = tracker.report()
print(f"stock {tracker.estimate}: mean cost {report.empirical_risk:.2f}, radius {report.radius:.0f}")
print(report.note)
assert tracker.estimate == 14  # the 75% quantile of the demand
