"""An SRE's fleet: 300 per-minute metrics with a daily cycle, of which one really changes.

With a Prometheus at hand, `online run --prometheus URL --query PROMQL --metrics-port 9108` does the same.
"""

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import online

HOSTS, MINUTES, DAY = 300, 4 * 1440, 1440

fleet, registry = online.Fleet(), CollectorRegistry()
online.export.register(fleet, registry, max_streams=10)  # prometheus_client.start_http_server would serve it

rng = np.random.default_rng(0)
hosts, minutes = [f"web-{number}" for number in range(HOSTS)], np.arange(MINUTES)
latency = 100 + 20 * np.sin(2 * np.pi * minutes / DAY)[:, None] + rng.normal(0, 5, (MINUTES, HOSTS))
latency[-120:, 17] += 25  # a bad release, two hours ago
times = np.datetime64("2026-03-02T00:00") + minutes

fleet.set_labels("web-17", {"team": "checkout"})
fleet.observe_many(hosts * MINUTES, None, latency.ravel(), time=times.repeat(HOSTS))

print(fleet.alerts("web-17")[-1].message)
for line in generate_latest(registry).decode().splitlines():
    if line.startswith(("online_alert_paging", "online_fleet_streams")) and not line.endswith(" 0.0"):
        print(line)
