import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.service.harness import ROOT, environment, until

EXAMPLES = ROOT / "examples" / "service"


def test_late_labels(server):
    command = [sys.executable, EXAMPLES / "late_labels.py"]
    output = subprocess.check_output(command, env=environment(ONLINE_URL=server.url), text=True)
    assert "280 deliveries were scored" in output
    assert server.report("delivery")["coefficients"]["km"] == pytest.approx(3, abs=0.2)


@pytest.mark.system
@pytest.mark.parametrize("preload", [["--preload"], []])
def test_eight_gunicorn_workers_share_one_model(server, preload):
    server.http.delete("/v1/streams/eta")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(16) as pool:
        options = ["--workers", "8", "--timeout", "180", "--bind", f"fd://{listener.fileno()}", *preload]
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "--chdir", EXAMPLES, "workers:app"],
            env=environment(ONLINE_URL=server.url),
            pass_fds=[listener.fileno()],
        )
        http = httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=180)
        estimates = {}

        def deliver(n):
            return http.post("/delivered", params={"km": n % 10, "minutes": 8 + 3 * (n % 10) + n % 3}).json()

        def all_agree():
            answers = pool.map(lambda _: http.get("/estimate?km=4").json(), range(64))
            estimates.update((answer["worker"], answer["minutes"]) for answer in answers)
            return len(estimates) == 8 and set(estimates.values()) == {served}

        try:
            assert len({answer["worker"] for answer in pool.map(deliver, range(600))}) > 1
            until(lambda: server.http.get("/v1/streams/eta").json().get("events") == 600)
            served = server.post("eta", "predict", x={"km": 4}).json()["prediction"]
            assert served == pytest.approx(21, abs=1.5)
            until(all_agree, 180)
            list(pool.map(deliver, range(50)))  # the last are still queued when the workers are told to stop
        finally:
            gunicorn.terminate()
            gunicorn.wait(120)
    assert server.report("eta")["events"] == 650
