"""uvicorn's HTTP/1.1, which by itself waits for ever and holds headers of any size, with limits on both."""

import asyncio
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEAD_BYTES = 64 << 10
REQUEST_SECONDS = 60.0


class Protocol(HttpToolsProtocol):
    _head_bytes = 0
    _in_body = _complete = False
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._give_up)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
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

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._complete = False, True
        if self._timer:
            self._stop_timer()
        super().on_message_complete()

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
