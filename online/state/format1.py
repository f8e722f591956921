"""The fields of format 1, which held only a digest of them. They are history: never change them."""

import re
from typing import Any

DIGEST = "f1a975fd2a502179"

# A word that ends in a dot names the part of the fields that follow it.
_STREAM = """
    model. kind:i8 alpha runs_long:i8 runs_recent:i8 skipped:i8 origin mean
    model.gate. count:i8 changes:i8 last low high deviation resolution run:i8
    model.columns. width:i8 intercept:i8 count:i8 missing_values:i8 origins_set:i8 row[width]
        origin[width] total[width] step[width] missing[width] present[width] when_absent[width]
        group[width]
    model.sample. room:i8 seen:i8 random:i8 latest:i8 targets[rows] increments[rows] residuals[rows]
        rows[rows,width]
    model.long. memory count:i8 warmup:i8 rank:i8 loss prediction leverage raised_rank:i8 increment
        innovation[width] factor[width,width] precision[width] gain[width] scratch[width] started:i8
        scale clipped_run:i8 unit unit_loss bandwidth slope
    model.recent. memory count:i8 warmup:i8 rank:i8 loss prediction leverage raised_rank:i8 increment
        innovation[width] factor[width,width] precision[width] gain[width] scratch[width] started:i8
        scale clipped_run:i8 unit unit_loss bandwidth slope
    model.blend. last
    model.blend.long. last bias squares products carried
    model.blend.recent. last bias squares products carried
    model.blend.step. last_fit last_step fit_fit fit_own own_own fit_next own_next on_fit on_own
    model.blend. losses[8] weights[8] least_loss odds
    . events:i8 skipped:i8 skipped_run:i8 lowest highest
    history. first_column:i8 watching:i8 lags:i8 seasons:i8 known:i8 newest_number timed:i8 first_time
        last_time targets[lags]
    versions. current retired[8] lead:i8
    bands. count:i8 fast slow multipliers[8]
    radii.scores. events:i8 blocks:i8 filled:i8 unit block[width] previous[width] trail[width]
        with_previous[width] with_trail[width] squares[width,width]
    radii.envelope. given_radius events:i8 target_squares target_centre target_scale centre[width]
        scale[width]
    radii.envelope.histogram. lowest:i8 largest counts[128]
    radii.losses. lowest:i8 largest counts[128]
    alarm. false_alert_every min_share page_every firing:i8 paging:i8 fired[3] low high watching:i8
        count:i8 loud:i8
    alarm.usual. age:i8 rate per_age centre variance lag0 lag1 correlation white_variance core_variance
        loss square quiet:i8 withheld jitter slow_jitter power limit usual_limit core_limit
        core_square_limit step_square_limit deviation per_deviation core_share per_core per_recent_core
        residual centred white sum centred_sum squares lag0_sum lag1_sum white_squares core_squares
        step_squares bounded_squares losses
    alarm.evidence. means[8] wealth[16] level noise correction peak climbs:i8
    alarm.episode. kind:i8 reported:i8 pages:i8 age:i8 active:i8 weight credit strength loss fired_at:i8
        share before ended_at:i8 outcome:i8 after
    alarm.spikes. seen:i8 record scale raised:i8 remaining:i8 fired_at:i8 ended_at:i8 value expected
        skipped:i8
    alarm.corrections. fast_level level fast_rate rate fast_slopes[width] slopes[width] block_loss
        block_gains[12] losses[3] gains[3,12] standing_share shares[3]
    alarm. residuals[64]
    alarm.recalibration. seen:i8 last_prediction centre offset_squared step_squared offset_step
        offset_residual step_residual proposed[4] hour:i8 hour_sums[2,48] hour_weights[2,48]
    alarm.baseline.columns. width:i8 intercept:i8 count:i8 missing_values:i8 origins_set:i8 row[width]
        origin[width] total[width] step[width] missing[width] present[width] when_absent[width]
        group[width]
    alarm.baseline.fit. memory count:i8 warmup:i8 rank:i8 loss prediction leverage raised_rank:i8
        increment innovation[width] factor[width,width] precision[width] gain[width] scratch[width]
        started:i8 scale clipped_run:i8 unit unit_loss bandwidth slope
    alarm.baseline.profile. hour:i8 phase trust scatter hours first_hour:i8 moving:i8 announced:i8
        events_an_hour weight first squares sum phase_sum count means[24] phases[24] weights[24]
    alarm.baseline.weekly. hour:i8 sum count pairs old_old old_new new_new trust announced:i8
        offsets[week] visits[week]
    alarm.baseline. weight turn:i8 origin level magnitude coefficients[width] solved:i8
    alarm.habits. age:i8 log_variance gauges[12] squares[12] bars[12] records[12] peaks[12] unrest
        recurrence shift noise hour:i8 hours_seen:i8 hour_peaks[2] timetable[2,192]
    ledger. alpha loss warmup_floor floor log_growth growth
    ledger.squares. memory count:i8 warmup:i8 rank:i8 loss prediction leverage raised_rank:i8 increment
        innovation[width] factor[width,width] precision[width] gain[width] scratch[width] started:i8
        scale clipped_run:i8 unit unit_loss bandwidth slope
    ledger. separate:i8
    ledger.fit. memory count:i8 warmup:i8 rank:i8 loss prediction leverage raised_rank:i8 increment
        innovation[width] factor[width,width] precision[width] gain[width] scratch[width] started:i8
        scale clipped_run:i8 unit unit_loss bandwidth slope
    ledger.sample. room:i8 seen:i8 random:i8 latest:i8 targets[ledger_rows] increments[ledger_rows]
        residuals[ledger_rows] rows[ledger_rows,width]
"""
_SERVED = """
    . prediction scale number events members[8]
"""


def _described(text: str) -> dict[str, Any]:
    fields, part = [], ""
    for word in text.split():
        if word.endswith("."):
            part = word.lstrip(".")
            continue
        name, *shape = re.split(r"[\[,]", word.rstrip("]"))
        name, _, kind = name.partition(":")
        fields.append([part + name, kind or "f8", *(int(size) if size.isdigit() else size for size in shape)])
    return {"fields": fields, "versions": {}, "lanes": 4}


STREAM, SERVED = _described(_STREAM), _described(_SERVED)
