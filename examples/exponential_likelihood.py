"""Estimate the service rates of two queues by maximum likelihood, with a bound on the divergence."""

import numpy as np

from online.erm import ERMTracker, ExponentialRates

rng = np.random.default_rng(0)
rates = np.array([0.8, 1.5])
tracker = ERMTracker(ExponentialRates(low=0.5, high=2))

tracker.observe([1.3, 0.4])  # one event, or many
tracker.observe_many(rng.exponential(1 / rates, size=(500_000, 2)))

report = tracker.report()
ratios = tracker.estimate / rates
divergence = np.sum(ratios - 1 - np.log(ratios))  # Kullback-Leibler; the same as the excess risk
print(f"rates {tracker.estimate.round(3)}; divergence {divergence:.1e}, at most {report.radius:.1f}")
print(f"{tracker.events_until(1):,} more events bring the bound to 1")
assert divergence < report.radius
