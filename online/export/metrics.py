"""The metrics: their names, types and meanings."""

from collections.abc import Iterator
from typing import SupportsFloat

from prometheus_client import Metric

# Gauges that are a field of the Report. One that is not defined yet has no sample.
FROM_REPORT = {
    "alpha": "The power of the loss.",
    "parameters": "Directions in the features that the data has excited.",
    "hindsight_loss": "The floor: the loss of the best linear model, chosen in hindsight.",
    "price_of_learning": "The Theorem 3 bound less the floor.",
    "theorem3_bound": "The floor plus what a predictor must pay for not knowing the best model in advance.",
    "theorem4_bound": "The bound on the mean loss from the noise level alone.",
    "excess_loss": "The loss less the Theorem 3 bound. May be negative.",
    "correctable_share": "The share of recent loss that a correction removed, out of sample.",
    "risk_radius": "A time-uniform bound on how far the fit's risk is above the best linear model's.",
    "erm_radius": "Fozunbal and Kalker's bound on the same. Often vacuous.",
}

# A name that ends in _total is a counter.
HELP = FROM_REPORT | {
    "events_total": "Events taken in, warm-up included.",
    "skipped_events_total": "Events left out for a missing, infinite or absurd target or prediction.",
    "missing_features_total": "Feature values replaced by their running mean.",
    "loss_total": "The sum of |y - prediction|^alpha since warm-up.",
    "value": "The latest target.",
    "expected": "What the stream should be doing now, whatever it is doing.",
    "band_lower": "The lower end of the usual range around the expected value.",
    "band_upper": "The upper end of the usual range around the expected value.",
    "scored_events_total": "Events whose error is in the error counters.",
    "absolute_error_total": "The sum of |y - prediction|.",
    "squared_error_total": "The sum of (y - prediction)^2.",
    "underprediction_total": "The sum of y - prediction where the prediction was too low.",
    "overprediction_total": "The sum of prediction - y where the prediction was too high.",
    "absolute_target_total": "The sum of |y|.",
    "stalled": "1 if the stream had events while it was followed, and now gets no usable ones.",
    "watching": "1 for a stream that watches a model's predictions.",
    "label_wait_seconds": "How long predictions have waited since the last label came.",
    "input_broken": "1 for a feature of a watched model that has this fault.",
    "input_null_ratio": "The share of recent predictions in which the feature was null.",
    "segment_event_ratio": "The share of events in one of the segments with most error.",
    "segment_error_ratio": "That segment's share of the absolute error.",
    "version_mae": "The recent mean absolute error of a model's version or shadow.",
    "version_mae_ratio": "That error over the error of the version that it is compared with.",
    "last_event_timestamp_seconds": "When the last event came.",
    "status": "1 for the stream's status, 0 for the others.",
    "alert_firing": "1 while an alert of this kind fires.",
    "alert_paging": "1 while an alert of this kind pages.",
    "alert_info": "1 for a firing alert, with labels that tell it from the one before.",
    "alert_observed": "A firing alert's worst value so far.",
    "alert_expected": "What was expected at that moment.",
    "alert_began_timestamp_seconds": "A firing alert's estimated onset.",
    "alert_cause_info": "1, with labels that say what is known of a firing alert's cause.",
    "alerts_total": "Alerts of this kind that have fired.",
    "fleet_alerts_total": "Alerts that have fired in all streams, removed ones included.",
    "fleet_streams": "Streams by status, exported or not.",
    "fleet_unexported_streams": "Streams whose figures are left out by the cap.",
    "fleet_stalled_streams": "Streams that have stalled, exported or not.",
    "fleet_alerts_firing": "Alerts that fire, exported or not.",
    "fleet_alerts_paging": "Alerts that page, exported or not.",
    "fleet_unexported_alerts_paging": "Alerts that page but have no series of their own, because of the cap.",
    "fleet_events_total": "Events taken in by all streams, removed ones included.",
    "fleet_skipped_events_total": "Events left out by all streams, removed ones included.",
    "fleet_last_event_timestamp_seconds": "When the last event came to any stream.",
    "fleet_expired_streams_total": "Streams retired for being idle.",
    "fleet_pending_labels": "Predictions that wait for their label.",
    "fleet_early_labels": "Labels that wait for their prediction.",
    "fleet_label_wait_seconds": "The longest that any stream's predictions have waited since its last label.",
    "fleet_expired_predictions_total": "Predictions that stopped waiting without a label.",
    "fleet_labels_total": "Labels that came, by outcome.",
    "fleet_state_bytes": "The size of all streams, as it counts against max_bytes.",
    "fleet_capacity_used_ratio": "The larger of the used shares of max_streams and max_bytes.",
}


class Families:
    """The samples of one scrape, by metric."""

    def __init__(self) -> None:
        self._families = {
            name: Metric(
                "online_" + name.removesuffix("_total"),
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in HELP.items()
        }

    def add(self, name: str, labels: dict[str, str], value: SupportsFloat | None) -> None:
        if value is not None:
            self._families[name].add_sample("online_" + name, labels, float(value))

    def __iter__(self) -> Iterator[Metric]:
        return iter(self._families.values())
