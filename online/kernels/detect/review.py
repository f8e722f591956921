"""The decisions, taken once a block: when an excursion starts, is reported, pages and ends."""

from math import floor, isnan
from typing import Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.detect.baseline import rebase
from online.kernels.detect.episodes import (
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
from online.kernels.detect.evidence import points_to_slopes, spend, tally
from online.kernels.detect.habits import (
    LEVEL,
    SLOPES,
    beats_records,
    end_excursion,
    forget_range,
    gauge,
    gravity,
    height,
    keep_timetable,
    prominence,
    stands_out,
    track_peaks,
)
from online.kernels.detect.profile import day_is_news, is_cyclic, last_hour, on_first_day
from online.kernels.detect.usual import (
    BLOCK,
    MEMORY,
    PAST_NEEDED,
    SETTLING_IN,
    TINY,
    clip,
    close_block,
    forget_usual,
    withholds,
)
from online.kernels.detect.weekly import forget_first_week, week_is_news
from online.kernels.linear.columns import Columns
from online.kernels.linear.fit import Fit
from online.kernels.watch.corrections import (
    LONG,
    MIDDLE,
    SHORT,
    fold,
    forget_corrections,
    is_material,
    leader_share,
    slope_size,
)
from online.kernels.watch.recalibration import forget_recalibration

PAGE_CAUTION = 10.0  # a budget of one page a week should seldom be spent, not be spent on average
PAGE_PROMINENCE, RESTLESS = 2.0, 0.02
LONG_WEEKEND = 72  # hours
CALM = 0.5  # of what stands out; below it an excursion has merged into the stream's wandering
LULL = 512  # events of far less loss that make a new normal; once days are known, a night must not
LOUD = 1.15  # of the usual bounded square

Alarm = Any  # the record of alarm.py, which imports this file


@kernel
def _accept_level(alarm: Alarm, columns: Columns) -> None:
    corrections = alarm.corrections
    # The more of the change a new level leaves unexplained, the less the old slopes are worth.
    unexplained = (corrections.losses[MIDDLE] - corrections.level**2) / max(alarm.usual.variance, TINY) - 1
    kept = max(8.0, 1.5 * alarm.baseline.fit.rank) / max(unexplained, 0.125)
    rebase(alarm.baseline, columns.intercept, corrections.level, kept)
    corrections.level = corrections.fast_level = 0.0


@kernel
def end_episode(alarm: Alarm, columns: Columns, event: int, outcome: int) -> None:
    episode, corrections, usual = alarm.episode, alarm.corrections, alarm.usual
    if outcome == SETTLED and episode.kind == EXCESS_LOSS:
        _accept_level(alarm, columns)
        forget_first_week(alarm.baseline.weekly)
    # A model that was wrong from the start has taught us a usual loss that no longer holds.
    mended = alarm.watching and episode.kind == EXCESS_LOSS and corrections.losses[SHORT] < usual.loss / 2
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
def _outcome(alarm: Alarm, square: float, share: float) -> int:
    """How the open excursion has ended; 0 if it goes on. Takes the block's bounded square and leading share."""
    episode, corrections, habits, usual = alarm.episode, alarm.corrections, alarm.habits, alarm.usual
    track_peaks(habits)
    rate = 1 / min(episode.age / BLOCK + 2, 32.0)
    if episode.kind == NOISE:
        episode.strength += rate * (square - episode.strength)
        episode.loss += rate * (corrections.losses[SHORT] - episode.loss)
        halfway = usual.square + max(0.4 * (episode.strength - usual.square), 0.1 * usual.square)
        over = not endures(episode, (square - halfway) / 2, gravity(habits, True))
        over |= episode.age > 8 * BLOCK and habits.noise < CALM / 2
    else:
        episode.strength += rate * (share - episode.strength)
        sign = max(share - max(alarm.min_share / 2, episode.strength / 4), -0.5)
        # When the cause changes sign the leader loses too, but the short window soon shows a new one.
        over = (
            not endures(episode, sign, gravity(habits, False)) and corrections.shares[SHORT] < alarm.min_share
        )
        over |= not alarm.watching and habits.shift < CALM
    if over:
        return RECOVERED
    profile = alarm.baseline.profile  # a weekend must pass without becoming the new normal
    settling = max(SETTLING, LONG_WEEKEND * profile.events_an_hour) if is_cyclic(profile) else SETTLING
    return SETTLED if episode.age >= settling and (episode.kind == NOISE or not alarm.watching) else 0


@kernel
def _may_be_cycle(alarm: Alarm, suspect: bool, event: int) -> bool:
    """On a stream's first day, a gradual move cannot be told from its daily cycle. The rest of that day is learnt."""
    profile, gauges = alarm.baseline.profile, alarm.habits.gauges
    if not on_first_day(profile):
        return False
    now, lately, earlier = gauges[LEVEL], gauges[LEVEL + 2], last_hour(profile) - alarm.baseline.fit.gain[0]
    begun = earlier**2 * profile.events_an_hour > 9 * profile.scatter  # beyond chance
    gradual = suspect and begun and earlier / now > 0.15 and lately / now > 0.3
    profile.moving |= (gradual or (profile.trust == 1 and profile.scatter > 0)) and not alarm.episode.kind
    jumped = alarm.spikes.raised > 0 and event - alarm.spikes.fired_at < 16 * BLOCK
    return profile.moving == 1 and not (jumped or alarm.episode.kind)


@kernel
def _suspect(alarm: Alarm, rank: int) -> int:
    """The kind of excursion that the evidence points to; 0 if none matters."""
    episode, evidence, corrections, habits = alarm.episode, alarm.evidence, alarm.corrections, alarm.habits
    needed, share, shift = alarm.false_alert_every, corrections.shares[SHORT], evidence.correction
    # More noise pays the bets on the level too, and a large step those on noise.
    if evidence.level > evidence.noise or share > 0.5 or habits.shift > max(1.0, 2 * habits.noise):
        shift += evidence.level
    # A rise in loss shows the change, so a correction needs less evidence of its own to explain it.
    correctable = shift >= (needed if episode.kind else needed / 50) and is_material(
        corrections, alarm.min_share
    )
    unusual = stands_out(habits, False) and (not episode.reported or beats_records(habits, False))
    if points_to_slopes(evidence):  # the baseline's slopes are a little off, and a swing in level is not why
        unusual &= prominence(habits, SLOPES, 0.0) > 1
    if correctable and (alarm.watching or unusual):
        return EXCESS_LOSS
    if is_cyclic(alarm.baseline.profile) and alarm.baseline.profile.hours < 50:
        return 0  # busy hours are noisier, and it takes the second day to learn by how much
    # "No correction helps" can be said only after they have had some events to try, and show no promise.
    tried = max(alarm.loud, evidence.climbs) >= min(3 + rank // 8, 8) and not (shift > 20 and share > 0.04)
    material = corrections.losses[SHORT] * (1 - alarm.min_share) > alarm.usual.loss
    return NOISE if evidence.noise >= needed / 2 and tried and material and stands_out(habits, True) else 0


@kernel
def _report(alarm: Alarm, event: int) -> None:
    """Announce the open excursion if it beats the stream's brief ones, or has outlasted them."""
    episode, shares, noise = alarm.episode, alarm.corrections.shares, alarm.episode.kind == NOISE
    if episode.weight >= LASTING or (alarm.watching and not noise) or beats_records(alarm.habits, noise):
        share = max(shares[SHORT], shares[MIDDLE], shares[LONG])
        announce(episode, event, share, alarm.usual.loss if noise else alarm.baseline.level)


@kernel
def _pages(alarm: Alarm, evidence: float) -> bool:
    """Where a stream has a cycle or wanders, the baseline's own errors give evidence without end. Size must decide."""
    habits = alarm.habits
    restless = not alarm.watching and (habits.unrest > RESTLESS or is_cyclic(alarm.baseline.profile))
    large = height(habits, alarm.episode.kind == NOISE) > PAGE_PROMINENCE
    return evidence >= PAGE_CAUTION * alarm.page_every and (large or not (restless and alarm.page_every))


@inline
def _follow_lull(alarm: Alarm, columns: Columns, learning: bool) -> None:
    """A fall in loss is no alert, but a later rise is measured from it. So is one after a cycle is first known."""
    usual, baseline = alarm.usual, alarm.baseline
    usual.quiet = usual.quiet + BLOCK if learning and alarm.corrections.losses[MIDDLE] < usual.loss / 3 else 0
    lull = usual.quiet > min(LULL if alarm.habits.hours_seen < 40 else SETTLING, usual.age // 2 + 8 * BLOCK)
    bent = alarm.corrections.level**2 > alarm.corrections.losses[MIDDLE] / 32
    if lull and bent and not alarm.watching:  # by whatever raised the loss
        _accept_level(alarm, columns)
    if lull or (
        not alarm.episode.kind
        and (day_is_news(baseline.profile) or week_is_news(baseline.weekly, usual.core_variance))
    ):
        forget_usual(usual)
        forget_range(alarm.habits)
        spend(alarm.evidence)


@kernel
def review(
    alarm: Alarm, columns: Columns, fit: Fit, weight: float, hours: float, event: int, warm: bool
) -> None:
    """`fit`, of total weight `weight`, is the one whose innovations the slopes are in."""
    usual, corrections, episode = alarm.usual, alarm.corrections, alarm.episode
    total, square = tally(alarm.evidence, usual.age, alarm.false_alert_every), usual.bounded_squares / BLOCK
    suspect = total >= alarm.false_alert_every / 10
    excused = _may_be_cycle(alarm, suspect, event)
    learning = excused or (episode.kind == 0 and not withholds(usual, suspect))
    share = clip(leader_share(corrections, usual.loss), 1.0) if episode.kind else 0.0
    if alarm.count > SETTLING_IN:
        fast = slope_size(corrections.fast_slopes, corrections.fast_rate, fit, columns.width, weight)
        slow = slope_size(corrections.slopes, corrections.rate, fit, columns.width, weight)
        gauge(alarm.habits, usual, fast, slow, learning)
    if not isnan(hours):
        keep_timetable(alarm.habits, floor(hours))
    usual.losses = corrections.block_loss
    fold(corrections, fit.rank, usual.loss)
    if not episode.kind:
        alarm.habits.unrest += (suspect - alarm.habits.unrest) * BLOCK / (4 * MEMORY)
        corrections.standing_share += (corrections.shares[LONG] - corrections.standing_share) * BLOCK / MEMORY
    close_block(usual, learning)
    alarm.loud = min(alarm.loud + 1, 10) if square > LOUD * usual.square else alarm.loud // 2
    _follow_lull(alarm, columns, learning)
    if excused or not warm or (learning and not alarm.watching and alarm.baseline.weight < 5 * fit.rank):
        spend(alarm.evidence)
        return

    outcome = _outcome(alarm, square, share) if episode.kind else 0
    if outcome:
        end_episode(alarm, columns, event, outcome)
        return
    if total >= alarm.false_alert_every and usual.age >= PAST_NEEDED and episode.kind != EXCESS_LOSS:
        kind = _suspect(alarm, fit.rank)
        if kind and kind != episode.kind:
            finish(episode, event, EXPLAINED, episode.loss)
            begin(episode, kind, square if kind == NOISE else 0.0, corrections.losses[SHORT])
    if episode.kind and not episode.reported:
        _report(alarm, event)
    if episode.reported and _pages(alarm, total):
        episode.pages = 1
