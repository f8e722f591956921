"""What a watched model's alerts say."""

from typing import TYPE_CHECKING, Any

from online.features.schema import BUILT_IN, Schema
from online.kernels.detect.incident import EXCESS_LOSS, INPUT, VERSION, Episode, Incident
from online.kernels.stream import Stream
from online.kernels.watch.corrections import MEMORY
from online.kernels.watch.releases import Version
from online.kernels.watch.segments import HOUR
from online.kernels.watch.watch import Watch, inputs_to_blame
from online.tracking.alerts.model import Alert
from online.tracking.alerts.wording import figures
from online.tracking.watch.effects import moved_features
from online.tracking.watch.inputs import input_checks
from online.tracking.watch.segments import feature_of, segment_name
from online.tracking.watch.versions import name_of

if TYPE_CHECKING:
    from online.tracking.tracker import Tracker

MOST_NAMED = 5
CLEAR_BIAS = 0.5  # of the loss that a correction removes


def incidents(stream: Stream) -> list[Incident]:
    watch = stream.watch
    return [watch.inputs.incident, watch.releases.incident, watch.loss.incident]


def _broken_inputs(watch: Watch, schema: Schema) -> dict[str, Any]:
    broken = {name: check.detail for name, check in input_checks(watch.inputs, schema).items() if check.fault}
    told = [f"{name} {detail}" for name, detail in list(broken.items())[:MOST_NAMED]]
    if len(broken) > MOST_NAMED:
        told.append(f"{len(broken) - MOST_NAMED} more are broken")
    return {"features": list(broken), "cause": f"Feature {'; '.join(told)}." if told else ""}


def _worse_version(watch: Watch) -> dict[str, Any]:
    releases = watch.releases
    version = Version(releases.versions[releases.accused])
    other = name_of(releases, version.against) or "the model before it"
    return {
        "model_version": name_of(releases, version.code),
        "direction": "up",
        "cause": f"It is compared with {other}.",
    }


def _moved(stream: Stream, schema: Schema) -> list[str]:
    loss, fit = stream.watch.loss, stream.model.long
    names = [
        None if column[0][1] == BUILT_IN else name
        for column, name in zip(schema.columns, schema.names, strict=True)
    ]
    # The slopes' scores are centred, but the centre takes some events to follow a step.
    shift = loss.corrections.fast_level * loss.usual.per_deviation * max(1 - loss.age / MEMORY, 0)
    return moved_features(loss.corrections, fit, 1 / fit.precision[0], names, loss.evidence, shift)


def _where(stream: Stream, schema: Schema, correctable: bool) -> dict[str, Any]:
    """A broken input comes first, then a segment: either would tilt the slopes of innocent features."""
    watch, segments = stream.watch, stream.watch.loss.segments
    if inputs_to_blame(watch):
        return _broken_inputs(watch, schema) | {"segment": None}
    if segments.marked:
        name = segment_name(watch, schema, segments.column, segments.first, segments.last)
        own = segments.column == HOUR or schema.columns[segments.column][0][1] == BUILT_IN
        return {
            "features": [] if own else [feature_of(schema, segments.column)],
            "segment": name,
            "direction": "up" if segments.shift > 0 else "down",
            "cause": f"It is confined to {name}, where predictions run too {'low' if segments.shift > 0 else 'high'}.",
        }
    moved = _moved(stream, schema) if correctable else []
    return {
        "features": moved,
        "segment": None,
        "cause": f"Features that moved: {', '.join(moved)}." if moved else "",
    }


def _loss(stream: Stream, schema: Schema, episode: Episode) -> dict[str, Any]:
    loss, correctable = stream.watch.loss, episode.kind == EXCESS_LOSS
    fields = {"model_version": name_of(stream.watch.releases, loss.version)}
    if not correctable:
        return fields | _where(stream, schema, False) | {"direction": "up"}
    corrections = loss.corrections
    window = int(corrections.shares.argmax() if loss.age < MEMORY else 1 + corrections.shares[1:].argmax())
    share, bias = (
        float(corrections.shares[window]),
        corrections.fast_level if loss.age < MEMORY else corrections.level,
    )
    leans = abs(bias) ** stream.model.alpha > CLEAR_BIAS * max(share, 0.1) * corrections.losses[window]
    direction = ("up" if bias > 0 else "down") if leans else None
    details = fields | {"share": share, "direction": direction} | _where(stream, schema, True)
    if episode.pages and loss.error_before:
        rise = "The mean absolute error rose from {} to {}.".format(
            *figures(loss.error_before, loss.error_then)
        )
        details["cause"] = f"{rise} {details['cause']}".strip()
    return details


def diagnose(tracker: "Tracker", episode: Episode) -> dict[str, Any]:
    """The fields of an `Alert` that say why it fires."""
    stream, schema = tracker.stream, tracker.state.schema
    if episode.kind == INPUT:
        return _broken_inputs(stream.watch, schema)
    return _worse_version(stream.watch) if episode.kind == VERSION else _loss(stream, schema, episode)


def headline(alert: Alert) -> str:
    """The opening of the message."""
    if alert.kind == "input":
        return "An input is broken, and the error has risen." if alert.pages else "An input is broken."
    observed, expected = figures(alert.observed or 0.0, alert.expected or 0.0)
    if alert.kind == "version":
        return f"Version {alert.model_version} has a mean absolute error of {observed}, against {expected}."
    if alert.kind == "noise":
        return f"The mean absolute error rose from {expected} to {observed}, and no simple correction helps."
    helps = (
        f"A correction would have cut recent loss by {alert.share:.0%}." if (alert.share or 0) >= 0.01 else ""
    )
    if alert.segment or not alert.direction or alert.observed is None:
        return helps or "The model could be corrected."
    way = "low" if alert.direction == "up" else "high"
    worst = f"at worst, targets averaged {observed} and predictions {expected}"
    return f"Predictions run too {way}: {worst}. {helps}".strip()
