"""One excursion from the usual: when it is reported, and when it is over."""

from online.kernels.compiler.jit import kernel
from online.kernels.compiler.records import Record
from online.kernels.detect.usual import BLOCK

EXCESS_LOSS, NOISE, SPIKE = 1, 2, 4
RECOVERED, SETTLED, EXPLAINED, REPLACED = 1, 2, 3, 4
LASTING = 256  # events; an excursion that has lasted so long is reported, however common it is
SETTLING = 1504  # events; after so long a new level, or more noise, is the stream's new normal
FULL_CREDIT = 24.0


class Episode(Record):
    kind: int  # 0 between excursions
    reported: int
    pages: int
    age: int  # events since it opened
    active: int  # of those, the events that showed its cause while it stood out
    weight: float  # the same, each counted by its gravity
    # A cumulative-sum test for the end: signs of the cause add to it, up to a cap, and their absence drains it.
    credit: float
    strength: float  # lately: the leading correction's share or, for noise, the bounded square
    loss: float  # lately; noise only

    # For the log, which is told after every change.
    fired_at: int
    share: float
    before: float
    # The last reported episode that ended.
    ended_at: int
    outcome: int
    after: float


@kernel
def begin(episode: Episode, kind: int, strength: float, loss: float) -> None:
    episode.kind, episode.age, episode.active, episode.credit = kind, 0, 0, FULL_CREDIT
    episode.strength, episode.loss, episode.weight = strength, loss, 0.0


@kernel
def endures(episode: Episode, sign: float, gravity: float) -> bool:
    """Take in a block's sign of the cause, per event. Returns False once the credit has run out."""
    episode.age += BLOCK
    if sign > 0 and gravity > 0:
        episode.active, episode.weight = episode.active + BLOCK, episode.weight + BLOCK * gravity
    episode.credit = min(max(episode.credit + BLOCK * sign, 0.0), FULL_CREDIT)
    return episode.credit > 0


@kernel
def announce(episode: Episode, event: int, share: float, before: float) -> None:
    episode.reported = 1
    episode.fired_at, episode.share, episode.before = event, share, before


@kernel
def finish(episode: Episode, event: int, outcome: int, after: float) -> None:
    if episode.reported:
        episode.ended_at, episode.outcome, episode.after = event, outcome, after
    episode.kind = episode.reported = episode.pages = 0
