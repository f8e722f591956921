"""What the input checks found, by feature and in words."""

from collections import defaultdict
from collections.abc import Hashable
from math import exp
from typing import NamedTuple

from online.features.schema import BUILT_IN, OTHER, Column, Schema
from online.kernels.watch.inputs import BATCH, CALM, MEAN, SHARE, STUCK, Feature, Inputs
from online.tracking.alerts.wording import figure, figures
from online.tracking.report.watching import Fault, InputCheck

FAULTS: tuple[Fault, ...] = ("null", "stuck", "range", "levels")  # gravest first
MOST_LEVELS = 3  # that a detail names


class Finding(NamedTuple):
    fault: Fault
    words: str
    since: float  # the batch


def _level_finding(level: str | int | None, feature: Feature) -> tuple[Fault, str]:
    before, after = feature.before, feature.after
    if level is None:
        return "null", f"is null in {after:.0%} of events, from {before:.0%}"
    name = "(other)" if level == OTHER else repr(level)
    if after == 1:
        return "stuck", f"is stuck at {name}"
    if after == 0:
        return "levels", f"has lost the level {name}"
    if before < 1 / BATCH:
        return "levels", f"has a new level {name}"
    return "levels", f"is {name} in {after:.0%} of events, from {before:.0%}"


def _number_finding(feature: Feature) -> tuple[Fault, str]:
    before, after = feature.before, feature.after
    if feature.fault == SHARE:
        return "null", f"is null in {1 - after:.0%} of events, from {1 - before:.0%}"
    if feature.fault == STUCK:
        return "stuck", f"is stuck at {figure(after, 10)}"
    if feature.fault == MEAN:
        return "range", "has jumped from about {} to about {}".format(*figures(before, after))
    return "range", f"varies {figure(exp(after - before), 2)} times as much as it did"


def _by_feature(inputs: Inputs, schema: Schema) -> dict[Hashable, list[tuple[Column, Feature]]]:
    """Interactions are left out: their factors are checked themselves."""
    features: dict[Hashable, list[tuple[Column, Feature]]] = defaultdict(list)
    for column, row in zip(schema.columns, inputs.features, strict=True):
        if len(column) == 1 and column[0][1] != BUILT_IN:
            features[column[0][0]].append((column, Feature(row)))
    return features


def _findings(columns: list[tuple[Column, Feature]], textual: bool) -> list[Finding]:
    found = [
        Finding(
            *(_level_finding(column[0][1], feature) if textual else _number_finding(feature)), feature.since
        )
        for column, feature in columns
        if feature.fault
    ]
    return sorted(found, key=lambda finding: FAULTS.index(finding.fault))


def input_checks(inputs: Inputs, schema: Schema) -> dict[str, InputCheck]:
    """The broken features first: the latest to break, and among those that broke together the gravest."""
    checks, ranks, served = {}, {}, inputs.batches * BATCH
    for field, columns in _by_feature(inputs, schema).items():
        name, textual = str(field), field in schema.textual
        valued = sum(
            feature.recent_share for column, feature in columns if column[0][1] is not None or not textual
        )
        check = InputCheck(null_share=round(max(1 - valued, 0.0), 6) if served else 0.0, served=served)
        if found := _findings(columns, textual):
            check.fault = found[0].fault
            told = found[:MOST_LEVELS] if check.fault == "levels" else found[:1]
            check.detail = " and ".join(finding.words for finding in told)
            ranks[name] = min(finding.since for finding in found), FAULTS.index(check.fault)
        checks[name] = check
    latest = max((since for since, _ in ranks.values()), default=0)
    broken = sorted(
        ranks, key=lambda name: (latest - ranks[name][0] > 2 * CALM, ranks[name][1], ranks[name][0])
    )
    return {name: checks[name] for name in broken} | checks
