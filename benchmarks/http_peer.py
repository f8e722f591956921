"""The service that one would write by hand: FastAPI, river and prometheus-client, with nothing saved."""

import sys
from collections import defaultdict

import uvicorn
from fastapi import FastAPI
from prometheus_client import Counter
from pydantic import BaseModel

from benchmarks.peers import scaled_regression

app = FastAPI()
models = defaultdict(scaled_regression)
loss = Counter("loss", "Squared error.", ["stream"])


class Event(BaseModel):
    x: dict[str, float]
    y: float


@app.post("/v1/streams/{key}/observe")
async def observe(key: str, event: Event) -> dict[str, float]:
    model = models[key]
    prediction = model.predict_one(event.x)
    model.learn_one(event.x, event.y)
    loss.labels(key).inc((event.y - prediction) ** 2)
    return {"prediction": prediction}


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, log_level="warning")
