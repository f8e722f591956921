"""Predict delivery times through the service, and report each real time twenty orders later.

Start `online serve`, then run this file.
"""

import random
import uuid
from collections import deque

from online.client import Client

rng, under_way = random.Random(0), deque()

with Client() as client:
    for _ in range(300):
        order, km = uuid.uuid4().hex, rng.uniform(1, 10)
        promised = client.predict("delivery", {"km": km}, id=order)
        under_way.append((order, 8 + 3 * km + rng.gauss(0, 2)))
        if len(under_way) > 20:
            client.label("delivery", *under_way.popleft())
    client.flush()
    report = client.report("delivery")

print(f"The last order, of {km:.1f} km, was promised in {promised:.0f} minutes.")
print(f"{report.events} deliveries were scored.")
print(f"The loss is {report.loss:.0f}, of which {report.excess_loss:.0f} is excess.")
