"""What moved when an `excess_loss` alert fired: the level, or the effect of some features."""

from collections.abc import Hashable, Sequence

import numpy as np

from online.kernels.detect.alarm import REMEMBERED, Alarm, whitener
from online.kernels.detect.evidence import points_to_slopes
from online.kernels.predict.lags import added_columns
from online.kernels.stream import Stream

MOST_FEATURES = 5
CLEAR = 3.0  # standard errors


def recent_shift(alarm: Alarm) -> tuple[float, bool]:
    """The size of the likeliest step in the latest residuals, and whether it is beyond chance."""
    newest_first = np.roll(alarm.residuals, -(alarm.count % REMEMBERED) - 1)[::-1][: alarm.count]
    # Cut at the fourth largest, so that a spike does not pass for the step.
    limit = np.sort(np.abs(newest_first))[-4:][0]
    residuals = np.clip(newest_first, -limit, limit)
    lengths = np.arange(1, len(residuals) + 1)
    since = residuals[: max(int(np.argmax(np.cumsum(residuals) ** 2 / lengths)) + 1, 8)]
    shift = float(since.mean())
    return shift, bool(abs(shift) * np.sqrt(len(since)) > (CLEAR + 0.5) * since.std())


def moved_features(stream: Stream, names: Sequence[Hashable], shift: float) -> list[str]:
    """The features that explain the recent residuals, chosen one at a time so that look-alikes do not crowd in."""
    alarm, history = stream.alarm, stream.history
    corrections, columns = alarm.corrections, list(range(stream.model.columns.width))
    fit, weight = whitener(alarm, stream.model, history)
    if not alarm.watching:
        del columns[history.first_column : history.first_column + added_columns(history)]
    width = len(columns)
    if width < 2:
        return []

    # Each column, less its mean, in the fit's whitened directions.
    roots = np.sqrt(fit.precision[1:width] * weight)
    upper = np.triu(fit.factor[1:width, 1:width], 1) + np.eye(width - 1)
    loadings = upper * np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)[:, None]
    if alarm.watching:
        loadings[:, history.first_column - 1] = 0  # the prediction would stand in for the features behind it
    sizes = np.linalg.norm(loadings, axis=0)
    loadings /= np.where(sizes > 0, sizes, 1)

    # In standard errors, at whichever speed shows more.
    speeds = (corrections.fast_slopes, corrections.fast_rate), (corrections.slopes, corrections.rate)
    signal = max((slopes[1:width] * roots * np.sqrt(2 / rate) for slopes, rate in speeds), key=np.linalg.norm)
    signal /= np.hypot(
        1, min(abs(shift) * alarm.usual.per_deviation, 3)
    )  # a shift in level is noise to a slope
    bar = np.sqrt(CLEAR**2 + 2 * np.log(max(fit.rank / 5, 1)))
    needed = bar - 0.5 * points_to_slopes(alarm.evidence)  # if it is not the level, it is some feature
    moved: list[str] = []
    while len(moved) < MOST_FEATURES:
        left = np.linalg.norm(loadings, axis=0)
        scores = np.abs(signal @ loadings) / np.maximum(left, 1e-3)
        best = int(scores.argmax())
        if not scores[best] > needed:
            break
        needed = max(needed, bar, scores[best] / 2)  # one large change is noise to the other slopes
        moved.append(str(names[columns[best + 1]]))
        taken = loadings[:, best] / left[best]
        loadings -= np.outer(taken, taken @ loadings)
    return moved
