"""Which features' effects have moved, when an `excess_loss` alert fires."""

from collections.abc import Hashable, Sequence

import numpy as np

from online.kernels.compiler.records import Matrix
from online.kernels.detect.evidence import Evidence, points_to_slopes
from online.kernels.linear.fit import Fit
from online.kernels.watch.corrections import Corrections

MOST_FEATURES = 5
CLEAR = 3.5  # standard errors
DISTINCT = 2.0  # standard errors, by which a feature must explain more than one that could stand in for it
SAME = 1e-3  # of a column: what is left of it beside another that it only repeats


def _loadings(fit: Fit, width: int, roots: Matrix) -> Matrix:
    """Each column, less its mean, as a unit vector in the fit's whitened directions."""
    upper = np.triu(fit.factor[1:width, 1:width], 1) + np.eye(width - 1)
    loadings = upper * np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)[:, None]
    sizes = np.linalg.norm(loadings, axis=0)
    return loadings / np.where(sizes > 0, sizes, 1)


def moved_features(
    corrections: Corrections,
    fit: Fit,
    weight: float,
    names: Sequence[Hashable | None],
    evidence: Evidence,
    shift: float,
) -> list[str]:
    """The features that explain the recent residuals, most first. It names none rather than a look-alike.

    `names` are those of the fit's columns, from the intercept on. A column named None is never blamed, but may
    clear the others. `shift` is the change of level, in deviations, that the slopes' scores still held.
    """
    width = len(names)
    if width < 2 or not corrections.rate:
        return []
    roots = np.sqrt(fit.precision[1:width] * weight)
    loadings, named = _loadings(fit, width, roots), np.array([name is not None for name in names[1:]])
    # In standard errors, at whichever speed shows more. A shift in level is noise to a slope.
    speeds = (corrections.fast_slopes, corrections.fast_rate), (corrections.slopes, corrections.rate)
    signal = max((slopes[1:width] * roots * np.sqrt(2 / rate) for slopes, rate in speeds), key=np.linalg.norm)
    signal /= np.hypot(1, min(abs(shift), 3))
    bar = np.sqrt(CLEAR**2 + 2 * np.log(max(fit.rank / 5, 1)))
    needed = bar - points_to_slopes(evidence)  # if it is not the level, it is some feature
    moved: list[str] = []
    while len(moved) < MOST_FEATURES:
        left = np.linalg.norm(loadings, axis=0)
        directions = loadings * (left > SAME) / np.maximum(left, SAME)
        scores = signal @ directions
        best = int((np.abs(scores) * named).argmax())
        if not (named[best] and abs(scores[best]) > needed):
            break
        overlaps = directions[:, best] @ directions
        apart = np.sqrt(np.maximum(1 - overlaps**2, 0))
        # What each of the two still explains beside the other.
        own = np.abs(scores[best] - overlaps * scores) / np.maximum(apart, SAME)
        its = np.abs(scores - overlaps * scores[best]) / np.maximum(apart, SAME)
        rivals = (apart > SAME) & (own < np.where(named, DISTINCT, its - DISTINCT))
        if rivals.any():
            break
        moved.append(str(names[best + 1]))
        needed = max(needed, bar, abs(scores[best]) / 2)  # one large change is noise to the other slopes
        loadings -= np.outer(directions[:, best], directions[:, best] @ loadings)
    return moved
