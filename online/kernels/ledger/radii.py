"""The running sums behind the confidence radii."""

from online.kernels.compiler.jit import inline
from online.kernels.compiler.records import Record
from online.kernels.ledger.envelope import STANDARDISING_EVENTS, Envelope, add_size
from online.kernels.ledger.histogram import Histogram, count
from online.kernels.ledger.scores import ScoreSums, add_score
from online.kernels.linear.columns import Columns
from online.kernels.linear.fit import Fit


class Radii(Record):
    scores: ScoreSums  # for the risk radius
    envelope: Envelope  # for the ERM radius
    losses: Histogram  # the fit's own; heavy noise shows here long before it does in the envelope


@inline
def track(radii: Radii, fit: Fit, columns: Columns, target: float, origin: float, alpha: float) -> None:
    """Called after `fit` has learnt `columns.row` and `target`, which is measured from `origin`."""
    add_score(radii.scores, fit, columns.width, target, alpha)
    add_size(radii.envelope, columns, target, origin)
    if fit.count > STANDARDISING_EVENTS:
        count(radii.losses, abs(fit.increment))
