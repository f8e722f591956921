"""The running sums behind the confidence radii."""

from online.kernels.columns import Columns
from online.kernels.fit import Fit
from online.kernels.jit import inline
from online.kernels.records import Record


class Radii(Record):
    count: int


@inline
def track(
    radii: Radii, fit: Fit, columns: Columns, target: float, origin: float, alpha: float, warm: bool
) -> None:
    """Called after `fit` has learnt `columns.row` and `target`, which is measured from `origin`."""
    radii.count += 1
