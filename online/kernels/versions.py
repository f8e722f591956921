"""Which version of a watched model the alerts are about."""

from typing import Annotated

from online.kernels.jit import kernel
from online.kernels.records import Record, Vector

REMEMBERED = 8
ROLLBACK_RUN = 100
CURRENT, RETIRED, NEW = range(3)


class Versions(Record):
    current: float
    retired: Annotated[Vector, REMEMBERED]  # newest first
    run: int  # events in a row from retired versions


@kernel
def classify(versions: Versions, version: float) -> int:
    """A retired version's stragglers, as in a gradual rollout, are no evidence. A long run of them is a rollback."""
    retired = False
    for i in range(REMEMBERED):
        retired |= versions.retired[i] == version
    versions.run = versions.run + 1 if retired and version != versions.current else 0
    if version == versions.current:
        return CURRENT
    if retired and versions.run < ROLLBACK_RUN:
        return RETIRED
    for i in range(REMEMBERED - 1, 0, -1):
        versions.retired[i] = versions.retired[i - 1]
    versions.retired[0], versions.current, versions.run = versions.current, version, 0
    return NEW
