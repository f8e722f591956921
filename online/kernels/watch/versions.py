"""Which version of a watched model the alerts are about."""

from typing import Annotated

from online.kernels.compiler.jit import kernel
from online.kernels.compiler.records import Record, Vector

REMEMBERED = 8
ROLLBACK_LEAD = 100
CURRENT, RETIRED, NEW = range(3)


class Versions(Record):
    current: float
    retired: Annotated[Vector, REMEMBERED]  # newest first
    lead: int  # of the retired versions' events over twice the current one's


@kernel
def classify(versions: Versions, version: float) -> int:
    """A retired version's stragglers are no evidence, unless they stay the bulk: a rollback, or a mere canary."""
    retired = False
    for i in range(REMEMBERED):
        retired |= versions.retired[i] == version
    versions.lead = (
        versions.lead + 1 if retired and version != versions.current else max(versions.lead - 2, 0)
    )
    if version == versions.current:
        return CURRENT
    if retired and versions.lead < ROLLBACK_LEAD:
        return RETIRED
    for i in range(REMEMBERED - 1, 0, -1):
        versions.retired[i] = versions.retired[i - 1]
    versions.retired[0], versions.current, versions.lead = versions.current, version, 0
    return NEW
