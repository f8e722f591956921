"""Alerts inside the compiled step."""

from math import nan

from online.kernels.jit import inline
from online.kernels.predictor import Predictor
from online.kernels.records import Record


class Alarm(Record):
    false_alert_every: float
    min_share: float
    page_every: float  # events per false page; in a fleet the stream's step sets it before each event
    firing: int
    paging: int


@inline
def assess(
    alarm: Alarm,
    model: Predictor,
    watching: int,
    y: float,
    served: float,
    time: float,
    event: int,
    warm: bool,
) -> bool:
    return False


@inline
def note_outlier(alarm: Alarm, y: float, event: int) -> bool:
    return False


@inline
def restart(alarm: Alarm, event: int) -> bool:
    return False


def correctable_share(alarm: Alarm) -> float:
    return nan
