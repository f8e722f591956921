"""The running sums behind a Report. They count from the end of warm-up, which cancels the papers' |Ω|."""

from collections.abc import Mapping
from math import log
from typing import Annotated

from online.kernels.compiler.jit import inline
from online.kernels.compiler.records import Flag, Record
from online.kernels.linear.fit import Fit, rotate
from online.kernels.linear.recursion import learn
from online.kernels.linear.sample import Sample, offer
from online.kernels.predict.predictor import Predictor


class Ledger(Record):
    alpha: float
    loss: float
    warmup_floor: float  # L̂ at the end of warm-up
    floor: float  # what the recursion has added to L̂ since
    log_growth: float  # ln(det G_n / det G_m) = log_growth + ln(1 + growth)
    growth: float
    squares: Annotated[Fit, {"width": "squares_width"}]  # α < 2: the unweighted G

    # The floor is the model's long fit, unless that has another α or events that the ledger has not seen.
    separate: Flag
    fit: Annotated[Fit, {"width": "ledger_width"}]
    sample: Annotated[Sample, {"rows": "ledger_rows"}]

    def is_sound(self, sizes: Mapping[str, int]) -> bool:
        """The two fits take no room where they are not used."""
        needed = {"squares_width": self.alpha < 2, "ledger_width": self.separate}
        return all(sizes.get(name, 0) >= max(sizes["width"], 1) for name in needed if needed[name])


@inline
def floor_fit(ledger: Ledger, model: Predictor) -> Fit:
    return ledger.fit if ledger.separate else model.long


@inline
def account(ledger: Ledger, model: Predictor, target: float, loss: float, premature: bool) -> bool:
    """Enter an event that the model has just learnt. Returns False if it belongs to the warm-up."""
    columns = model.columns
    if ledger.separate:
        if ledger.alpha < 2:
            offer(ledger.sample, columns, target)
        learn(ledger.fit, ledger.sample, columns, target, ledger.alpha)
    fit = design = floor_fit(ledger, model)
    if ledger.alpha < 2:
        design = ledger.squares
        rotate(design, columns, columns.row, target, 1.0, True)
    if not 0 < fit.warmup < fit.count:
        ledger.warmup_floor = fit.loss
        return False
    if premature:
        fit.warmup += 1
        ledger.warmup_floor += fit.increment
        return False
    ledger.loss += loss
    ledger.floor += fit.increment
    if not design.raised_rank:  # else the price would depend on the new column's units
        ledger.growth += design.leverage * (1 + ledger.growth)
        if ledger.growth > 1e6:
            ledger.log_growth += log(1 + ledger.growth)
            ledger.growth = 0.0
    return True
