"""Slow senders, slow readers, and little memory."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager, suppress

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


@asynccontextmanager
async def answering(size):
    """Gives a server whose every answer has this size, and a way to ask it without reading."""

    async def answer(scope, receive, send):
        headers = [(b"content-length", b"%d" % size), (b"connection", b"close")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": bytes(size)})

    async def ask():
        client = socket.socket()
        clients.append(client)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(listener.getsockname())
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        client.setblocking(False)
        await asyncio.get_running_loop().sock_recv(client, 1)
        return client

    clients = []
    server = uvicorn.Server(
        uvicorn.Config(answer, http=protocol.Protocol, lifespan="off", ws="none", log_config=None)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with asyncio.timeout(60):
                yield server.server_state.connections, ask
        finally:
            for client in clients:
                client.close()
            server.should_exit = True
            await serving


async def received(client, pause=0.0):
    size = 0
    with suppress(ConnectionError):
        while piece := await asyncio.get_running_loop().sock_recv(client, 1 << 20):
            size += len(piece)
            await asyncio.sleep(pause)
    return size


def run_as_served(main):
    with asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()) as runner:
        runner.run(main)


@pytest.mark.parametrize("size", [50_000, 400_000])
def test_a_client_that_stops_reading_is_dropped_and_a_slow_one_is_not(monkeypatch, size):
    async def main():
        async with answering(size) as (connections, ask):
            stalled = await ask()
            assert await received(await ask(), 0.01) > size
            while connections:
                await asyncio.sleep(0.05)
            assert await received(stalled) < size

    monkeypatch.setattr(protocol, "STALL_SECONDS", 0.5)
    run_as_served(main())


def test_past_the_limit_on_unread_answers_the_longest_stalled_are_dropped(monkeypatch):
    async def main():
        async with answering(200_000) as (_, ask):
            clients = [await ask() for _ in range(6)]
            assert [await received(client) > 200_000 for client in clients] == [False] * 4 + [True] * 2

    monkeypatch.setattr(protocol, "MAX_UNREAD_BYTES", 450_000)
    run_as_served(main())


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
