"""The decisions, taken once a block: when an excursion starts, is reported, pages and ends."""

from math import isnan, nan
from typing import Any

from online.kernels.baseline import rebase
from online.kernels.columns import Columns
from online.kernels.corrections import fold, forget_corrections, material_share, slope_size
from online.kernels.episodes import (
    EXCESS_LOSS,
    EXPLAINED,
    LASTING,
    NOISE,
    RECOVERED,
    SETTLED,
    SETTLING,
    announce,
    begin,
    endures,
    finish,
)
from online.kernels.evidence import PAST_NEEDED, spend, tally
from online.kernels.fit import Fit
from online.kernels.habits import FIRST_SLOPE, end_excursion, forget_range, gauge, recurs, track_peaks
from online.kernels.jit import kernel
from online.kernels.recalibration import forget_recalibration
from online.kernels.usual import BLOCK, SETTLING_IN, TINY, clip, close_block, forget_usual, withholds

PAGE_CAUTION = 10.0  # a budget of one page a week should seldom be spent, not be spent on average
CALM = 0.5  # of what stands out; below it an excursion has merged into the stream's wandering
LULL = 512  # events of far less loss that make a new normal; once days are known, a night must not
LOUD = 1.15  # of the usual bounded square

Alarm = Any  # the record of alarm.py, which imports this file


@kernel
def end_episode(alarm: Alarm, columns: Columns, event: int, outcome: int) -> None:
    episode, corrections, usual = alarm.episode, alarm.corrections, alarm.usual
    if outcome == SETTLED and episode.kind == EXCESS_LOSS:
        # The more of the change a new level leaves unexplained, the less the old slopes are worth.
        unexplained = (corrections.losses[1] - corrections.level**2) / max(usual.variance, TINY) - 1
        rebase(alarm.baseline, columns.intercept, corrections.level, 8 / max(unexplained, 0.125))
    # A model that was wrong from the start has taught us a usual loss that no longer holds.
    mended = alarm.watching and episode.kind == EXCESS_LOSS and corrections.losses[0] < usual.loss / 2
    end_excursion(alarm.habits, outcome == RECOVERED and episode.active < LASTING)
    size = episode.loss if outcome == SETTLED else usual.loss
    finish(episode, event, outcome, size if episode.kind == NOISE else alarm.baseline.level)
    forget_corrections(corrections, columns.width)
    forget_recalibration(alarm.recalibration)
    spend(alarm.evidence)
    alarm.loud = 0
    if outcome == SETTLED or mended:
        forget_usual(usual)


@kernel
def _outcome(alarm: Alarm, square: float) -> int:
    """How the open excursion has ended; 0 if it goes on."""
    episode, corrections, habits, usual = alarm.episode, alarm.corrections, alarm.habits, alarm.usual
    track_peaks(habits)
    rate = 1 / min(episode.age / BLOCK + 2, 32.0)
    if episode.kind == NOISE:
        episode.strength += rate * (square - episode.strength)
        episode.loss += rate * (corrections.losses[0] - episode.loss)
        halfway = usual.square + max(0.4 * (episode.strength - usual.square), 0.1 * usual.square)
        over = not endures(episode, (square - halfway) / 2, habits.noise > 1)
        over |= episode.age > 8 * BLOCK and habits.noise < CALM / 2
    else:
        share = clip(corrections.leader_share, 1.0)
        episode.strength += rate * (share - episode.strength)
        sign = max(share - max(alarm.min_share / 2, episode.strength / 4), -0.5)
        # When the cause changes sign the leader loses too, but the short window soon shows a new one.
        over = not endures(episode, sign, habits.shift > 1) and corrections.shares[0] < alarm.min_share
        over |= not alarm.watching and habits.shift < CALM
    if over:
        return RECOVERED
    return SETTLED if episode.age >= SETTLING and (episode.kind == NOISE or not alarm.watching) else 0


@kernel
def _suspect(alarm: Alarm, rank: int, shift_recurs: bool, noise_recurs: bool) -> int:
    """The kind of excursion that the evidence points to; 0 if none matters."""
    episode, evidence, corrections, habits = alarm.episode, alarm.evidence, alarm.corrections, alarm.habits
    needed, shift = alarm.false_alert_every, evidence.correction
    if (
        evidence.level > evidence.noise or corrections.shares[0] > 0.5
    ):  # more noise pays bets on the level too
        shift += evidence.level
    # A rise in loss shows the change, so a correction needs less evidence of its own to explain it.
    if (
        shift >= (needed if episode.kind else needed / 50)
        and material_share(corrections, alarm.min_share) > 0
    ):
        height = habits.shift_over_records if episode.reported else habits.shift
        if alarm.watching or (height > 1 and not shift_recurs):
            return EXCESS_LOSS
    # "No correction helps" can be said only after they have had some events to try.
    tried = alarm.loud >= min(3 + rank // 8, 8) and not (shift > 20 and corrections.shares[0] > 0.04)
    material = corrections.losses[0] * (1 - alarm.min_share) > alarm.usual.loss
    stands_out = habits.noise > 1 and not noise_recurs
    return NOISE if evidence.noise >= needed / 2 and tried and material and stands_out else 0


@kernel
def _report(alarm: Alarm, event: int) -> None:
    """Announce the open excursion if it beats the stream's brief ones, or has outlasted them."""
    episode, habits, shares = alarm.episode, alarm.habits, alarm.corrections.shares
    lasting = episode.active >= LASTING
    if episode.kind == NOISE:
        if lasting or habits.noise_over_records > 1:
            announce(episode, event, nan, alarm.usual.loss)
    elif lasting or alarm.watching or habits.shift_over_records > 1:
        announce(episode, event, max(shares[0], shares[1], shares[2]), alarm.baseline.level)


@kernel
def review(
    alarm: Alarm, columns: Columns, fit: Fit, weight: float, hours: float, event: int, warm: bool
) -> None:
    usual, corrections, habits, episode = alarm.usual, alarm.corrections, alarm.habits, alarm.episode
    total = tally(alarm.evidence, usual.age)
    evidence, learning, square = (
        alarm.evidence,
        episode.kind == 0 and not withholds(usual, total >= alarm.false_alert_every / 10),
        usual.bounded_squares / BLOCK,
    )
    if alarm.count > SETTLING_IN:
        gauges, width = habits.gauges, columns.width if alarm.watching else alarm.baseline.columns.width
        gauges[FIRST_SLOPE] = slope_size(corrections.fast_slopes, corrections.fast_rate, fit, width, weight)
        gauges[FIRST_SLOPE + 1] = slope_size(corrections.slopes, corrections.rate, fit, width, weight)
        gauge(habits, usual, learning)
    usual.losses = corrections.block_loss
    fold(corrections, fit.rank, usual.loss)
    close_block(usual, learning)
    alarm.loud = min(alarm.loud + 1, 10) if square > LOUD * usual.square else alarm.loud // 2
    shift_recurs = noise_recurs = False
    if not isnan(hours):
        shift_recurs, noise_recurs = recurs(habits, int(hours // 1), habits.shift, habits.noise)

    # A fall in loss is no alert, but a later rise is measured from it.
    usual.quiet = usual.quiet + BLOCK if learning and corrections.losses[1] < usual.loss / 3 else 0
    if usual.quiet > min(LULL if habits.hours_seen < 40 else SETTLING, usual.age // 2 + 8 * BLOCK):
        forget_usual(usual)
        forget_range(habits)
        spend(evidence)
    if not warm:
        spend(evidence)
        return
    outcome = _outcome(alarm, square) if episode.kind else 0
    if outcome:
        end_episode(alarm, columns, event, outcome)
        return
    if total >= alarm.false_alert_every and usual.age >= PAST_NEEDED and episode.kind != EXCESS_LOSS:
        kind = _suspect(alarm, fit.rank, shift_recurs, noise_recurs)
        if kind and kind != episode.kind:
            finish(episode, event, EXPLAINED, episode.loss)
            begin(episode, kind, square if kind == NOISE else 0.0, corrections.losses[0])
    if episode.kind and not episode.reported:
        _report(alarm, event)
    if episode.reported and total >= PAGE_CAUTION * alarm.page_every:
        episode.pages = 1
