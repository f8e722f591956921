"""A smoke test of both pages in the system's Firefox, which Playwright cannot drive, over WebDriver BiDi."""

import json
import re
import shutil
import subprocess
from itertools import count

import pytest
from websockets.sync.client import connect

from tests.pictures.browsing import falling, metric, report_on
from tests.service.harness import Server, until

pytestmark = pytest.mark.system

# Firefox looks up no name, so it reaches only the test's own server.
PREFERENCES = 'user_pref("network.dns.disabled", true); user_pref("network.proxy.type", 0);'


class Firefox:
    def __init__(self, socket):
        self.socket, self.ids, self.faults = socket, count(), []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, script):
        target = {"context": self.context}
        answer = self.call("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")


@pytest.fixture
def firefox(tmp_path):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "this test needs Firefox on the PATH"
    profile, log = tmp_path / "profile", tmp_path / "firefox.log"
    profile.mkdir()
    (profile / "user.js").write_text(PREFERENCES)
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = until(lambda: re.search(r"ws://127\.0\.0\.1:\d+", log.read_text()), 120)[0]
            with connect(f"{address}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_both_pages_draw_and_zoom_in_firefox(firefox, tmp_path):
    frame = falling(metric(900), 800, 830)
    with Server(tmp_path) as server:
        server.batch(frame.assign(time=frame["time"].astype(str)).to_dict("records")).raise_for_status()
        for url in (report_on(tmp_path, frame), server.url + "/"):
            firefox.open(url)
            until(
                lambda: firefox.evaluate("document.querySelectorAll('.chart:has(path.js-line)').length") == 5
            )
            assert "2026-03-02 13:20" in firefox.evaluate("document.querySelector('h1').textContent")
            firefox.evaluate("document.querySelector('#alerts button').click()")
            start = firefox.evaluate("document.getElementById('regret').layout.xaxis.range[0]")
            assert "2026-03-02 12:00" < start < "2026-03-02 13:20"
    assert not firefox.faults
