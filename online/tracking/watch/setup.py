"""The room that a watched model's record needs."""

from online.kernels.watch import releases, shadows
from online.kernels.watch.inputs import FEATURE_WORDS
from online.kernels.watch.remedy import HOURS
from online.kernels.watch.segments import BIN_WORDS

_SIZES = {
    "watching": 1,
    "feature_words": FEATURE_WORDS,
    "bin_words": BIN_WORDS,
    "hours": HOURS,
    "versions": releases.KEPT,
    "shadows": shadows.KEPT,
}


def sizes(watching: bool) -> dict[str, int]:
    return {name: size * watching for name, size in _SIZES.items()}
