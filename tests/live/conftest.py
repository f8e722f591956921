import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from deploy.stack import free_address, running

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


class Online:
    """The command line, in a process of its own."""

    def __init__(self, folder):
        self.folder, self.address = folder, free_address()

    def run(self, *arguments):
        command = [sys.executable, "-m", "online", "run", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=ENVIRONMENT, cwd=self.folder, timeout=180
        )

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) | {"said": result.stderr}

    def _start(self, *arguments):
        command, log = [sys.executable, "-m", "online", *map(str, arguments)], self.folder / "online.log"
        return running(command, f"http://{self.address}/metrics", log, env=ENVIRONMENT, cwd=self.folder)

    def running(self, *arguments):
        return self._start("run", *arguments, "--metrics-port", self.address.split(":")[1])

    @contextmanager
    def serving(self, toml, kill=False):
        (self.folder / "online.toml").write_text(toml)
        with self._start("serve", "--config", "online.toml", "--port", self.address.split(":")[1]) as process:
            yield process
            if kill:
                process.send_signal(signal.SIGKILL)

    def metric(self, name, **labels):
        """The sum of the matching samples, or None."""
        families = text_string_to_metric_families(
            httpx.get(f"http://{self.address}/metrics", timeout=60).text
        )
        found = [s for family in families for s in family.samples if s.name == name]
        found = [s.value for s in found if labels.items() <= s.labels.items()]
        return sum(found) if found else None

    def until(self, condition, seconds=60):
        deadline, log = time.monotonic() + seconds, self.folder / "online.log"
        while not (result := condition()):
            assert time.monotonic() < deadline, log.read_text() if log.exists() else ""
            time.sleep(0.05)
        return result

    def files(self):
        return b"".join(
            path.read_bytes() for path in self.folder.rglob("*") if path.is_file() and path.suffix != ".toml"
        )


@pytest.fixture
def online(tmp_path):
    (tmp_path / "work").mkdir()
    return Online(tmp_path / "work")
