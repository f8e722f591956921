"""Saves that are killed, or that race."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from online import StateError
from online.state.files import locked, write_atomically


def test_the_next_save_clears_what_a_killed_one_left(tmp_path):
    script = """
import os, sys
from online.state.files import write_atomically
write_atomically(sys.argv[1], lambda file: (file.write(b"half"), file.flush(), os._exit(9)))
"""
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "state"]).returncode == 9
    assert [path.read_bytes() for path in tmp_path.iterdir()].count(b"half") == 1
    write_atomically(tmp_path / "state", lambda file: file.write(b"whole"))
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_saves_to_one_path_take_turns(tmp_path):
    def save(number):
        write_atomically(
            tmp_path / "state", lambda file: [file.write(bytes([number]) * 9000) for _ in range(9)]
        )
        return len(set((tmp_path / "state").read_bytes()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save, range(40))) == {1}
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0


def test_a_lock_is_held_once(tmp_path):
    with (
        locked(tmp_path / "lock", ""),
        pytest.raises(StateError, match="taken"),
        locked(tmp_path / "lock", "taken"),
    ):
        pass
    with locked(tmp_path / "lock", "still taken"):
        pass
