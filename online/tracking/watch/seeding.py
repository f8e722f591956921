"""How a watched model's record starts from state of format 1. The error that it has now is taken as usual."""

from math import inf, nan, pi, sqrt

from online.kernels.detect.incident import EXCESS_LOSS, NOISE
from online.kernels.event import Served
from online.kernels.stream import Stream
from online.kernels.watch.corrections import LONG, MIDDLE, WINDOW_EVENTS
from online.kernels.watch.loss import Loss
from online.kernels.watch.remedy import LEADER_MEMORY, MEMBER
from online.kernels.watch.rise import HIGH, READY
from online.kernels.watch.watch import Watch
from online.state.upgrades import Old, upgrade
from online.tracking.watch.setup import sizes

OLD_LONG_FIT = 9  # among the candidates
GAUSSIAN_ERROR, GAUSSIAN_ROOT = sqrt(2 / pi), 0.92  # E|z|, and the mean root of |z| over that


@upgrade(Served, 1)
def leave_uncorrected(served: Served, old: Old) -> None:
    if not served.corrected_scale:
        served.corrected, served.corrected_scale = served.prediction, inf


@upgrade(Watch, 1, sizes=lambda old: sizes(old["history.watching"]))
def seed(watch: Watch, old: Old) -> None:
    stream, loss = Stream(watch.words), watch.loss
    watch.releases.events = stream.events
    watch.served = stream.events + stream.skipped
    if not stream.history.watching or "alarm.episode.kind" not in old:
        return
    for name in ("usual", "corrections"):
        old.fill(getattr(loss, name), f"alarm.{name}.")
    old.fill(loss.remedy, "alarm.recalibration.")
    old.fill(watch.bands, "bands.")
    watch.events, corrections, remedy = old["alarm.count"], loss.corrections, loss.remedy
    corrections.gains[:, MEMBER] = old["alarm.corrections.gains"][:, OLD_LONG_FIT]
    share = max(corrections.shares[LONG], corrections.shares[MIDDLE] * (stream.alarm.firing & EXCESS_LOSS))
    remedy.events = min(watch.events, WINDOW_EVENTS[LONG])
    remedy.loss = remedy.events * corrections.losses[LONG]
    remedy.gains[:] = corrections.gains[LONG] * LEADER_MEMORY
    remedy.gain = share * remedy.loss
    loss.version = old["versions.current"]
    for alert in old.extras.get("alerts", ()):
        if alert["end"] is None and alert["kind"] != "spike":
            _inherit(loss, alert, stream.model.alpha, old["alarm.episode.age"])


def _inherit(loss: Loss, alert: dict, alpha: float, age: int) -> None:
    episode, rise, noisy = loss.incident.current, loss.rise, alert["kind"] == "noise"
    episode.kind, episode.pages = NOISE if noisy else EXCESS_LOSS, alert["pages"]
    episode.fired_at = episode.began = episode.paged_at = alert["start"]
    episode.start_time = episode.began_time = nan
    episode.expected, episode.observed = alert["levels"] or (nan, nan)
    episode.severity, loss.age = inf, age
    if noisy:  # it ends when the error is back, so the error before it is needed
        rise.age, rise.ratio, rise.root, rise.level_root = READY, 1.0, GAUSSIAN_ROOT, GAUSSIAN_ROOT
        rise.error = GAUSSIAN_ERROR * sqrt(loss.usual.variance)
        rise.level = max((loss.corrections.losses[MIDDLE] / (loss.usual.loss or inf)) ** (1 / alpha), HIGH)
