"""MAE, RMSE, bias and WAPE, from the sums that a stream keeps."""

from math import sqrt
from typing import Any

from online.kernels.watch.recent import DAY, HOUR, STAMP, SUMS, WEEK, Recent
from online.tracking.report.watching import Errors

WINDOWS = {"1h": HOUR, "24h": DAY, "7d": WEEK}


def _rounded(figure: float) -> float:
    """Without times, the clock decides how sums are split. That must not show in their last bits."""
    return float(f"{figure:.10g}")


def figures_of(weight: float, absolute: float, squared: float, signed: float, size: float) -> dict[str, Any]:
    if not weight > 0:
        return {}
    return {
        "mae": _rounded(absolute / weight),
        "rmse": _rounded(sqrt(abs(squared) / weight)),
        "bias": _rounded(signed / weight),
        "wape": _rounded(absolute / size) if size else None,
    }


def _window(recent: Recent, periods: int, buckets: int, first: int) -> Errors:
    ring, last = recent.buckets[first : first + buckets], recent.newest // periods
    sums = ring[(last - buckets < ring[:, STAMP]) & (ring[:, STAMP] <= last), :SUMS].sum(axis=0)
    if recent.period // periods > last - buckets:
        sums += recent.open
    return Errors(events=int(sums[0]), **figures_of(*sums.tolist()))


def recent_fields(recent: Recent) -> dict[str, Any]:
    totals = recent.events, recent.absolute, recent.squared, recent.under - recent.over, recent.size
    return {
        "recent": {name: _window(recent, *ring) for name, ring in WINDOWS.items()},
        "totals": Errors(events=recent.events, **figures_of(*totals)),
    }
