"""Identify a channel's three taps from independent probes, with a bound on the excess squared error."""

import numpy as np

from online.erm import ERMTracker, LinearSystem

rng = np.random.default_rng(0)
taps = np.array([0.8, -0.4, 0.2])
tracker = ERMTracker(LinearSystem(radius=1))

for events in (1_000, 9_000, 990_000):
    probes = rng.normal(size=(events, 3))
    tracker.observe_many(probes, probes @ taps + 0.1 * rng.normal(size=events))
    report = tracker.report()
    excess_risk = np.sum((tracker.estimate - taps) ** 2)
    print(f"{report.events:>9,} events: excess risk {excess_risk:.1e}, at most {report.radius:.0f}")
    assert excess_risk < report.radius

print("taps", tracker.estimate.round(3))
print(report.note)
