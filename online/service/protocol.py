"""uvicorn's HTTP/1.1, which by itself waits for ever and holds headers and unread answers of any size, with limits."""

import asyncio
from typing import Any, ClassVar

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEAD_BYTES = 64 << 10
REQUEST_SECONDS = 60.0
STALL_SECONDS = 30.0  # in which a client reads nothing of its answer
MAX_UNREAD_BYTES = 128 << 20  # of the answers to all clients


class _OneWrite:
    """A transport that sends an answer's head together with its body. That saves a system call at each end."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Protocol(HttpToolsProtocol):
    _head_bytes = 0
    _in_body = _complete = False
    _timer: asyncio.TimerHandle | None = None
    _stall_timer: asyncio.TimerHandle | None = None
    _unread: ClassVar[dict["Protocol", int]] = {}  # the one that has read nothing for longest comes first

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._give_up)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._stop_awaiting_reader()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        room = MAX_HEAD_BYTES - self._head_bytes
        if len(data) > room and not self._in_body:
            data, rest = data[:room], data[room:]
        else:
            rest = b""
        self._head_bytes += len(data)
        self._complete = False
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self._head_bytes >= MAX_HEAD_BYTES:
            self._refuse(400, f"the headers are larger than the limit of {MAX_HEAD_BYTES:,} bytes")
        elif rest:
            self.data_received(rest)
        elif not self._complete and not self._timer:  # most requests come in one piece, and need none
            self._timer = self.loop.call_later(REQUEST_SECONDS, self._give_up)

    def on_headers_complete(self) -> None:
        self._head_bytes, self._in_body, self._complete = 0, True, False
        super().on_headers_complete()
        if (
            self.scope["method"] == "POST" and not self.expect_100_continue
        ):  # so a body follows the first write
            self.cycle.transport = _OneWrite(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._complete = False, True
        if self._timer:
            self._stop_timer()
        super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_reader()

    def resume_writing(self) -> None:
        if not self.transport.is_closing():
            self._stop_awaiting_reader()
        super().resume_writing()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.transport.is_closing():
            self._await_reader()

    def timeout_keep_alive_handler(self) -> None:
        super().timeout_keep_alive_handler()
        self._await_reader()

    def _await_reader(self) -> None:
        """Even a closed connection holds its answer until the client has read it."""
        held = self._unread.get(self, 0)  # an answer is freed only when all of it is read
        self._stop_awaiting_reader()
        if left := self.transport.get_write_buffer_size():
            excess = sum(self._unread.values()) + max(held, left) - MAX_UNREAD_BYTES
            for other, size in list(self._unread.items()) if excess > 0 else ():
                if excess > 0:
                    other._drop()
                    excess -= size
            self._unread[self] = max(held, left)
            self._stall_timer = self.loop.call_later(STALL_SECONDS, self._check_reader, left)

    def _check_reader(self, before: int) -> None:
        if self.transport.get_write_buffer_size() == before:
            self._drop()
        else:
            self._await_reader()

    def _stop_awaiting_reader(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        self._stall_timer = None
        self._unread.pop(self, None)

    def _drop(self) -> None:
        self._stop_awaiting_reader()
        self.transport.abort()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _give_up(self) -> None:
        self._refuse(408, f"the request took more than {REQUEST_SECONDS:g} s to arrive")

    def _refuse(self, status: int, detail: str) -> None:
        answered = self._in_body and self.cycle.response_started
        if not answered and not self.transport.is_closing():
            body = msgspec.json.encode({"detail": detail})
            head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
            self.transport.write(STATUS_LINE[status] + head % len(body) + body)
        self.transport.close()
        self._await_reader()
