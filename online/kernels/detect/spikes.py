"""Single events far beyond anything that the stream has shown."""

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Record

DEVIATIONS = 6.5  # a spike lies at least this far out, in the core's deviations
MARGIN = 1.1  # over the record
MARGIN_GROWTH = 1.15  # per spike: heavy tails break records often, and by much
QUIET = 12  # events without a new record end the episode
UNSETTLED = 32  # first events; they set no record


class Spikes(Record):
    seen: int
    record: float
    scale: float  # the mean size of an error, with large ones cut
    raised: int  # spike episodes so far
    remaining: int  # events until the episode ends; 0 outside one
    fired_at: int
    ended_at: int
    value: float  # the target that started the episode
    expected: float
    skipped: int  # 1 if that target was too far out to learn


@kernel
def raise_spike(spikes: Spikes, y: float, expected: float, event: int, skipped: int) -> None:
    if spikes.remaining == 0:
        spikes.raised += 1
        spikes.fired_at, spikes.value, spikes.expected = event, y, expected
        spikes.skipped = skipped
    spikes.remaining = QUIET


@kernel
def _is_spike(spikes: Spikes, size: float) -> bool:
    margin = MARGIN * MARGIN_GROWTH ** float(min(spikes.raised, 8))
    return size > margin * spikes.record and size > DEVIATIONS * 1.25 * spikes.scale


@inline
def check_spike(spikes: Spikes, y: float, residual: float, event: int, warm: bool) -> None:
    spikes.seen += 1
    size = abs(residual)
    spikes.scale += (min(size, 5 * spikes.scale or size) - spikes.scale) / min(spikes.seen, 256)
    if size > spikes.record and spikes.seen > UNSETTLED:
        far = warm and spikes.seen > 4 * UNSETTLED and _is_spike(spikes, size)
        spikes.record = size
        if far:
            raise_spike(spikes, y, y - residual, event, 0)
            return
    if spikes.remaining:
        spikes.remaining -= 1
        spikes.ended_at = event
