"""Slow senders, and little memory."""

import asyncio
import socket
import sys

import pytest
import uvicorn

from online.service import protocol
from online.service.memory import affordable
from tests.service.harness import Server

HEAD = b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n"


def exchange(sent):
    """All that a server says until it closes the connection."""

    async def slow_to_answer(scope, receive, send):
        while (message := await receive()).get("more_body"):
            pass
        if message["type"] == "http.request":
            await asyncio.sleep(2 * protocol.REQUEST_SECONDS)
            await send({"type": "http.response.start", "status": 200, "headers": [(b"connection", b"close")]})
            await send({"type": "http.response.body"})

    async def main(listener):
        config = uvicorn.Config(
            slow_to_answer, http=protocol.Protocol, lifespan="off", ws="none", log_config=None
        )
        server = uvicorn.Server(config)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(sent)
        serving = asyncio.create_task(server.serve([listener]))
        answer = await asyncio.wait_for(reader.read(), 60)
        writer.close()
        server.should_exit = True
        await serving
        return answer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        return asyncio.run(main(listener))


@pytest.mark.parametrize(
    ("sent", "status"), [(b"", 408), (HEAD[:20], 408), (HEAD, 408), (HEAD + b"{", 408), (HEAD + b"{}", 200)]
)
def test_a_request_has_a_time_to_arrive_but_not_to_be_answered(monkeypatch, sent, status):
    monkeypatch.setattr(protocol, "REQUEST_SECONDS", 0.3)
    assert exchange(sent).startswith(b"HTTP/1.1 %d" % status)


@pytest.mark.parametrize(("limit", "expected"), [("max\n", 4096), ("6000\n", 3000)])
def test_streams_get_half_of_a_container_or_of_the_machine(tmp_path, limit, expected):
    assert affordable(10_000, tmp_path) == 10_000
    for name, text in {"proc/meminfo": "MemTotal:   8 kB\n", "sys/fs/cgroup/memory.max": limit}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert affordable(10_000, tmp_path) == expected


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_under_a_memory_cap_wide_streams_are_refused_and_the_service_restarts(tmp_path):
    class Capped(Server):
        def command(self):
            return ["prlimit", f"--as={4 << 30}", *super().command()]

    x = {f"f{n}": n for n in range(500)}
    few_threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}  # each reserves address space
    with Capped(tmp_path, **few_threads) as server:
        answer = server.batch({"key": f"k{n}", "x": x, "y": 1} for n in range(1000))
        assert (answer.status_code, "max_bytes = 1,073,741,824" in answer.text) == (409, True)
        server.kill()
        assert server.start().http.get("/v1/streams").json()["total"] == answer.json()["applied"] > 0
