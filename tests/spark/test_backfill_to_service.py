"""The file that `SparkFleet.to_fleet(...).save` writes is a plain Fleet's, so this needs no Spark."""

import numpy as np

from online import Fleet
from tests.service.harness import Server


def test_the_service_starts_from_a_saved_fleet_once(tmp_path):
    fleet = Fleet()
    fleet.observe_many(["a", "b"] * 300, None, np.random.default_rng(0).normal(size=600))
    fleet.save(tmp_path / "backfill")
    with Server(tmp_path, ONLINE_START_FROM=str(tmp_path / "backfill")) as server:
        assert server.report("a") == fleet.report("a").model_dump(mode="json")
        server.post("a", "observe", y=1.0).raise_for_status()
        server.kill()
        server.start()
        fleet.observe("a", None, 1.0)
        for key in "ab":
            assert server.report(key) == fleet.report(key).model_dump(mode="json")
