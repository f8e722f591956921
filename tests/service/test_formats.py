import gzip
from contextlib import closing

import pytest

from online.service import commands
from online.storage.database import FILE_NAME
from tests.fixtures.make_database import CHECKPOINTED, LOGGED, entries, open_store, path_of


def answers(store, entries):
    return [commands.parse(*entry)(store.state) for entry in entries]


@pytest.mark.parametrize("version", [1])
def test_a_database_of_each_format_resumes(tmp_path, version):
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress(path_of(version).read_bytes()))
    old, new = open_store(tmp_path), open_store(tmp_path / "new")
    with closing(old), closing(new):
        answers(new, CHECKPOINTED + LOGGED)
        assert old.state.fleet.labels("robust") == {"team": "maps"}
        assert old.state.ids.known == new.state.ids.known
        for store in (old, new):
            assert answers(store, entries(270, 300))[:2] == [
                {"applied": 90, "duplicates": 0},
                {"outcome": "scored"},
            ]
    assert old.state.fleet.keys() == ["plain", "robust", "watched"]
    for key in old.state.fleet:
        found, expected = old.state.fleet.report(key), new.state.fleet.report(key)
        for name in ("events", "alpha", "loss", "hindsight_loss", "coefficients"):
            assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-6, abs=1e-9)
