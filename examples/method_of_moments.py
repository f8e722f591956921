"""Estimate the first two moments of a sensor's readings, with a bound on the squared error."""

import numpy as np

from online.erm import ERMTracker, Moments

rng = np.random.default_rng(0)
tracker = ERMTracker(Moments(radius=1, statistic=lambda x: np.hstack([x, x**2])), order=2)

for _ in range(20):
    tracker.observe_many(rng.beta(2, 5, size=100_000))

report = tracker.report()
squared_error = np.sum((tracker.estimate - [2 / 7, 3 / 28]) ** 2)  # here the same as the excess risk
print(f"moments {tracker.estimate.round(4)}; squared error {squared_error:.1e}, at most {report.radius:.2f}")
print(f"{tracker.events_until(0.1):,} more events bring the bound to 0.1")
assert squared_error < report.radius
