"""An ML engineer's page: watch a deployed model whose labels come 50 orders late."""

import random
from collections import deque

from online import Fleet


def deployed_model(order):
    return 10 + 3 * order["km"]


fleet = Fleet(on_alert=lambda key, alert: print(f"{key}, event {alert.start}: {alert.message}"))
random.seed(0)
on_the_road = deque()
for number in range(4000):
    order = {"km": random.uniform(1, 10), "items": random.randint(1, 8)}
    fleet.predict("delivery-time", order, id=number, prediction=deployed_model(order), model_version="v1")

    minutes_per_km = 3 if number < 3000 else 3.5  # road works
    on_the_road.append((number, 10 + minutes_per_km * order["km"] + random.gauss(0, 2)))
    if len(on_the_road) > 50:
        fleet.label("delivery-time", *on_the_road.popleft())

report = fleet.report("delivery-time")
print(f"Status: {report.status}. A correction would have cut recent loss by {report.correctable_share:.0%}.")
assert report.firing == ["excess_loss"]
