"""What a stream's residuals usually look like: their size, and how much each follows the one before."""

from math import inf, sqrt

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Record

BLOCK = 8  # events between two reviews; whatever needs a root or a decision waits for one
MEMORY = 2048.0
SETTLING_IN = 32  # first events
PAST_NEEDED = 96  # events, before anything is judged against them
FAR = 16.0  # deviations; a residual beyond is cut, so that one event cannot blind the windows
YOUNG, FAR_WHILE_YOUNG = 256, 100.0  # rare events may not have shown their part of the variance yet
CORE = 4.0  # deviations; the core variance ignores what lies beyond
MOST_CORRELATION = 0.98
TINY = 1e-280  # stands in for the variance of a constant stream


class Usual(Record):
    age: int  # events learnt from
    rate: float  # the weight of one event; 0 while an episode holds the reference still
    per_age: float
    centre: float  # of the core
    variance: float  # about zero
    lag0: float  # autocovariances of the core
    lag1: float
    correlation: float
    white_variance: float
    core_variance: float  # of whitened residuals
    loss: float
    square: float  # the mean of the bounded squares that `evidence.py` bets on
    quiet: int  # events in a row with far less loss than usual
    withheld: float  # blocks lately kept out
    jitter: float  # recent variance from differences, which a shift in level does not raise
    slow_jitter: float
    power: float  # recent variance about zero

    # Fixed for a block, so each is known before the residual that it scales.
    limit: float
    usual_limit: float  # the same, from the usual variance alone
    core_limit: float
    core_square_limit: float
    step_square_limit: float
    deviation: float
    per_deviation: float
    core_share: float  # of the variance; near 1 for Gaussian noise, near 0 for rare events
    per_core: float
    per_recent_core: float

    # The latest event.
    residual: float
    centred: float
    white: float

    # Sums over the block.
    sum: float
    centred_sum: float
    squares: float
    lag0_sum: float
    lag1_sum: float
    white_squares: float
    core_squares: float
    step_squares: float
    bounded_squares: float
    losses: float


@inline
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inline
def take(usual: Usual, residual: float) -> None:
    """Cut and whiten a residual, and add it to the block."""
    residual = clip(residual, usual.limit)
    white = residual - usual.correlation * usual.residual
    centred = clip(residual - usual.centre, usual.core_limit)
    usual.sum += residual
    usual.squares += residual * residual
    usual.centred_sum += centred
    usual.lag0_sum += centred * centred
    usual.lag1_sum += centred * usual.centred
    usual.white_squares += white * white
    usual.core_squares += min(white * white, usual.core_square_limit)
    usual.step_squares += min((white - usual.white) ** 2, usual.step_square_limit)
    usual.residual, usual.centred, usual.white = residual, centred, white


@inline
def withholds(usual: Usual, suspect: bool) -> bool:
    """Keep out a block that may be the start of an episode: under suspicion, or mostly extreme.

    The allowance is soon spent on a stream that is always under suspicion, and that stream is then learnt.
    """
    extreme = usual.bounded_squares > BLOCK * 5.0
    allowed = usual.age >= PAST_NEEDED and usual.withheld < (40 if extreme else 32)
    withhold = allowed and (suspect or extreme)
    if withhold:
        usual.withheld += 1
    elif not suspect or usual.withheld > 33:
        usual.withheld = max(usual.withheld - 1 / 16, 0.0)
    return withhold


@kernel
def close_block(usual: Usual, learning: bool) -> None:
    far = FAR if usual.age > YOUNG else FAR_WHILE_YOUNG
    usual.jitter += (usual.step_squares / (2 * BLOCK) - usual.jitter) / 2
    usual.slow_jitter += (usual.jitter - usual.slow_jitter) / 8
    usual.power += (usual.squares / BLOCK - usual.power) / 4
    if learning:
        usual.age += BLOCK
        # The first blocks are soon forgotten: they met a fit that knew nothing.
        rate = 1 / min(max(usual.age - SETTLING_IN, min(usual.age, 2 * BLOCK)), MEMORY)
        usual.centre += rate * usual.centred_sum
        usual.variance += rate * (
            min(usual.squares, BLOCK * far**2 * usual.variance or inf) - BLOCK * usual.variance
        )
        usual.lag0 += rate * (usual.lag0_sum - BLOCK * usual.lag0)
        usual.lag1 += rate * (usual.lag1_sum - BLOCK * usual.lag1)
        usual.white_variance += rate * (usual.white_squares - BLOCK * usual.white_variance)
        usual.core_variance += rate * (usual.core_squares - BLOCK * usual.core_variance)
        usual.loss += rate * (usual.losses - BLOCK * usual.loss)
        usual.square += rate * (usual.bounded_squares - BLOCK * usual.square)
        measured = min(max(usual.lag1 / max(usual.lag0, TINY), -MOST_CORRELATION), 1.0)
        # Too low an estimate makes a wandering residual look like a bias, so it errs upwards.
        cautious = 0.0
        if measured**2 >= 4 * rate:  # more than chance
            cautious = min(measured + 2 * abs(measured) * sqrt((1 - measured**2) * rate), MOST_CORRELATION)
        # A step looks like correlation too; it must be found before it is whitened away.
        usual.correlation += clip(cautious - usual.correlation, 2 * BLOCK * rate)
        usual.rate, usual.per_age = rate, 1 / usual.age
    else:
        usual.rate = 0.0
    usual.sum = usual.centred_sum = usual.squares = usual.lag0_sum = usual.lag1_sum = 0.0
    usual.white_squares = usual.core_squares = usual.step_squares = usual.bounded_squares = 0.0

    lately = max(usual.jitter / 1.3, usual.slow_jitter)  # the faster is too noisy to take at its word
    usual.limit = far * sqrt(max(usual.variance, usual.power)) or inf
    usual.usual_limit = FAR * sqrt(usual.variance) + TINY if usual.age > SETTLING_IN else inf
    usual.core_limit = CORE * sqrt(usual.lag0) or inf
    usual.deviation = sqrt(max(usual.white_variance, lately, TINY))
    usual.per_deviation = 1 / usual.deviation
    # In a stream of mostly equal values the core shrinks to nothing, and any drift in it would look large.
    core = max(usual.core_variance, usual.white_variance / 16, TINY)
    usual.core_share = min(usual.core_variance / (usual.white_variance + TINY), 1.0)
    usual.core_square_limit = CORE**2 * usual.core_variance or inf
    usual.step_square_limit = 2 * CORE**2 * max(core, lately, usual.power / 16)
    usual.per_core, usual.per_recent_core = 1 / sqrt(core), 1 / sqrt(max(core, lately))


@kernel
def forget_usual(usual: Usual) -> None:
    """Learn the stream afresh: the next block replaces every mean."""
    usual.age = usual.quiet = 0
    usual.variance = usual.core_variance = usual.lag0 = usual.lag1 = usual.centre = usual.loss = 0.0
    usual.correlation = 0.0
    usual.limit = usual.usual_limit = usual.core_limit = usual.core_square_limit = inf
