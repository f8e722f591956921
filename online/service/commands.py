"""The log's entries as changes to the state. A request and its replay after a crash run the same code."""

import glob
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import from_json

from online.events.schema import read
from online.service import columnar, runners
from online.service.bodies import MAX_LINES, Applied, Labelled, Observed, Prediction, Refusal, missing
from online.sources.files.feed import count_bytes
from online.state.archive import StateError
from online.storage.ids import digest_of
from online.storage.journal import Command
from online.storage.state import Receipt, State
from online.tracking.fleet.roster import CapacityError, text_of

MAX_REFUSALS_LISTED = 1000


def parse(kind: str, key: str, body: bytes, receipt: Receipt | None = None) -> Command:
    """Raises for a body that is wrong whatever the state. With its `receipt`, it is not checked again."""
    body = body.removeprefix(BOM_UTF8)
    if kind in _ONE_STREAM:
        return partial(_ONE_STREAM[kind], text_of("a key", key), _read(kind, body or b"{}", receipt))
    if kind in ("events", "events-skipping"):
        lines = count_bytes(body, "\n") + (not body.endswith(b"\n"))
        if lines > MAX_LINES and not receipt:
            raise Refusal(413, f"a batch may have {MAX_LINES:,} lines, not {lines:,}", applied=0)
        table = None if receipt and receipt.lines else columnar.read(body, lines)
        return partial(_events, body, table, kind == "events-skipping", receipt)
    if kind == "ignore":
        return partial(_ignore, key, _read("window" if key else kind, body, receipt))
    if kind == "source":
        return partial(runners.apply, key, body)
    if kind == "remove":
        return partial(_remove, key)
    if kind == "expire":
        return _expire
    raise StateError(f"the log holds a {kind!r:.60} command, which this release does not know")


def _read(kind: str, body: bytes, receipt: Receipt | None) -> Any:
    if not receipt:
        return read(kind, body)
    fields = from_json(body)
    if kind != "labels":  # the schema reads these whole numbers as floats
        for holder, names in (
            (fields, ("y", "prediction", "time", "start", "end")),
            (x := fields.get("x") or {}, x),
        ):
            holder.update({name: float(holder[name]) for name in names if type(holder.get(name)) is int})
    return fields


def status_of(error: Exception) -> int:
    return 409 if isinstance(error, CapacityError) else 422


def _observe(key: str, event: dict[str, Any], state: State) -> Observed:
    id = event.get("id")
    if id is not None and (digest := digest_of(key, id)) in state.ids.known:
        state.counts["duplicate_events"] += 1
        return {"prediction": None, "duplicate": True}
    if key in state.saved:
        state.touch((key,))
    get = event.get
    served = state.fleet.observe(
        key, get("x"), event["y"], get("prediction"), get("time"), get("model_version"), get("shadows")
    )
    if id is not None:
        state.ids.extend([digest])
    return {"prediction": served, "duplicate": False}


def _predict(key: str, event: dict[str, Any], state: State) -> Prediction:
    if event.get("id") is not None:
        state.touch((key,))
    prediction, interval = state.fleet.serve(key, **event)
    return {"prediction": prediction, "interval": interval}


def _label(key: str, event: dict[str, Any], state: State) -> Labelled:
    state.touch((key,))
    return {"outcome": state.fleet.label(key, event["id"], event["y"])}


def _set_labels(key: str, labels: dict[str, str], state: State) -> dict[str, str]:
    state.fleet.set_labels(key, labels)
    return labels


_ONE_STREAM: dict[str, Callable[..., Any]] = {
    "observe": _observe,
    "predict": _predict,
    "label": _label,
    "labels": _set_labels,
}


def changes_nothing(command: Any) -> bool:
    """Of a prediction: without an id, it needs no place in the log."""
    return command.args[1].get("id") is None


def _events(body: bytes, table: Any, skipping: bool, receipt: Receipt | None, state: State) -> Applied:
    if table and (whole := table.apply(state)):
        return whole
    result = Applied(applied=0, duplicates=0)
    refused_before = set(receipt.lines if receipt else ())
    for number, line in enumerate(body.split(b"\n"), 1):
        if number in refused_before:
            if not skipping:
                break
            state.counts["refused_lines"] += 1
        elif line and not line.isspace():
            try:
                _take_line(_read("line", line, receipt), state, result)
            except (ValueError, TypeError) as error:
                _refuse_line(number, error, skipping, state, result)
    return result


def _take_line(event: dict[str, Any], state: State, result: Any) -> None:
    op, key = event.pop("op", "observe"), str(event.pop("key"))
    if op == "predict" and event.get("id") is None:
        raise ValueError("a prediction in a batch needs an id")
    answer = _ONE_STREAM[op](key, event, state)
    result["duplicates" if answer.get("duplicate") else "applied"] += 1
    if answer.get("outcome") in ("unknown", "expired"):
        result["unmatched"] = result.get("unmatched", 0) + 1


def _refuse_line(number: int, error: Exception, skipping: bool, state: State, result: Any) -> None:
    state.receipt.lines.append(number)
    if not skipping:
        detail = f"line {number}: {error}. The lines before it were taken in, and none from it on."
        raise Refusal(status_of(error), detail, line=number, **result) from None
    state.counts["refused_lines"] += 1
    if len(refused := result.setdefault("refused", [])) < MAX_REFUSALS_LISTED:
        refused.append({"line": number, "detail": str(error)})


def _ignore(key: str, window: dict[str, Any], state: State) -> dict[str, int]:
    pattern = glob.escape(key) if key else window.get("pattern", "*")
    state.touch(keys := state.fleet.matching(pattern))
    state.fleet.ignore(pattern, window["start"], window["end"])
    return {"streams": len(keys)}


def _remove(key: str, state: State) -> dict[str, str]:
    if key not in state.fleet:
        raise missing(key)
    state.touch((key,))
    state.fleet.remove(key)
    return {"removed": key}


def _expire(state: State) -> None:
    state.fleet.expire()
