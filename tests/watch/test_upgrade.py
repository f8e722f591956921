"""A watched model's state of format 1 keeps its firing alert, and pages nobody."""

import gzip
from pathlib import Path

import pytest

from online import Monitor
from tests.watch.make_format1 import FAULTS, SAVED_AT, rows


@pytest.mark.parametrize("fault", FAULTS)
def test_an_alert_fires_on_until_its_cause_has_gone(fault, tmp_path):
    saved, heard = Path(__file__).with_name(f"{fault}-1.state.gz"), []
    (tmp_path / "state").write_bytes(gzip.decompress(saved.read_bytes()))
    monitor, parts = Monitor.load(tmp_path / "state", on_alert=heard.append), rows(fault, 2200)
    firing = [] if fault == "healthy" else [fault]
    assert monitor.report().firing == firing
    monitor.observe_many(*(part[SAVED_AT:2200] for part in parts), model_version="v1")
    assert monitor.report().firing == firing
    monitor.observe_many(*(part[2200:] for part in parts), model_version="v1")
    told = [(alert.kind, alert.outcome) for alert in monitor.alerts if alert.kind != "spike"]
    assert told == [(kind, "recovered") for kind in firing]
    assert all(alert.start < SAVED_AT for alert in heard if alert.kind != "spike")
