"""Users' labels as Prometheus labels."""

import multiprocessing
import os
import re
import sys
from collections.abc import Mapping

OURS = frozenset({"fleet", "stream", "worker", "kind", "status", "le", "quantile"})
MAX_VALUE = 500  # characters of a name or a cause that comes from the events
_FIRST_PROCESS = os.getpid()

Labels = dict[str, str]


def as_text(value: str) -> str:
    """A lone surrogate, which JSON allows, would fail the whole scrape."""
    return value.encode(errors="backslashreplace").decode()


def exportable(labels: Mapping[str, str]) -> dict[str, str]:
    """Names become legal, and give way to ours as they would to Prometheus's own: with `exported_` in front."""
    result: dict[str, str] = {}
    for given in sorted(labels):
        name = re.sub(r"\W", "_", given, flags=re.ASCII)
        if name in OURS or not re.match(r"(?!__)\D", name):
            name = f"exported_{name}"
        while name in result or (name != given and name in labels):
            name += "_"
        result[name] = as_text(labels[given])
    return result


def beside(labels: Labels, **ours: str) -> Labels:
    """Add labels that only some metrics have. On those, a user's label of the same name gives way."""
    theirs = dict(labels)
    for name in ours.keys() & labels.keys():
        free = f"exported_{name}"
        while free in theirs:
            free += "_"
        theirs[free] = theirs.pop(name)
    return theirs | {name: as_text(value[:MAX_VALUE]) for name, value in ours.items() if value}


def worker_label() -> dict[str, str]:
    """Workers behind one port answer scrapes in turn, each from its own state, so their series must differ."""
    is_worker = (
        os.getpid() != _FIRST_PROCESS
        or multiprocessing.parent_process() is not None
        # These fork before they import the application.
        or not sys.modules.keys().isdisjoint({"gunicorn.arbiter", "uwsgi"})
    )
    return {"worker": str(os.getpid())} if is_worker else {}
