"""A service engineer's regressor: estimate each job's run time, then learn from how long it took."""

import random

from online import AdaptiveRegressor

model = AdaptiveRegressor(alpha=1)  # absolute error, since a few jobs hang
random.seed(0)
errors = []
for number in range(5000):
    job = {"megabytes": random.uniform(1, 500), "pool": random.choice(["fast", "cheap"])}
    estimate = model.predict_one(job)

    seconds = 2 + job["megabytes"] / 50 + 3 * (job["pool"] == "cheap") + random.gauss(0, 0.5)
    seconds += 4 * (number >= 2500)  # a slower release
    seconds += 600 * (random.random() < 0.002)  # a hang
    model.learn_one(job, seconds)
    errors.append(abs(seconds - estimate))

typical = sorted(errors[-1000:])[500]
print(f"Typical error over the last 1,000 jobs: {typical:.2f} s")
assert typical < 0.5
