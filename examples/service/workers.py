"""A web application whose workers share one model.

    online serve &
    gunicorn --workers 8 --bind 127.0.0.1:8080 --chdir examples/service workers:app
    curl -X POST '127.0.0.1:8080/delivered?km=3&minutes=17'
    curl '127.0.0.1:8080/estimate?km=4'

A worker predicts from its own copy of the model, which follows the service by about a second.
"""

import json
import os
from urllib.parse import parse_qsl

from online.client import Client

client = Client()


def app(environ, start_response):
    query, answer = dict(parse_qsl(environ["QUERY_STRING"])), {"worker": os.getpid()}
    try:
        x = {"km": float(query["km"])}
        minutes = float(query["minutes"]) if environ["PATH_INFO"] == "/delivered" else None
    except (KeyError, ValueError):
        start_response("400 Bad Request", [("Content-Type", "text/plain")])
        return [b"Give km as a number, and for /delivered also minutes.\n"]
    if minutes is None:
        answer["minutes"] = client.predict("eta", x)
    else:
        client.observe("eta", x, minutes)
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]
