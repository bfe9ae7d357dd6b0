"""A stand-in for a vendor's API. It knows nothing of Weir: it has limits, a log, and one bad moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WINDOWS = {1: 10, 4: 25}  # seconds: calls
AT_ONCE = 4
WORK_SECONDS = 0.1
BACK_OFF_AT_CALL, BACK_OFF_SECONDS = 12, 2


@dataclass(frozen=True)
class Arrival:
    at: float
    name: str
    in_progress: int


class Vendor(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock = threading.Lock()
        self.log: list[Arrival] = []
        self.in_progress = 0

    def loads(self, call: Arrival) -> Iterator[tuple[str, int, int]]:
        """Each rule, its limit, and the count that this call brought it to."""
        yield "at once", AT_ONCE, call.in_progress
        for seconds, limit in WINDOWS.items():
            yield f"in {seconds} s", limit, sum(call.at - seconds < other.at <= call.at for other in self.log)

    def peaks(self) -> list[tuple[str, int, int]]:
        """Each rule, its limit, and the highest count in the log."""
        return [max(loads) for loads in zip(*map(self.loads, self.log))]

    def during_back_off(self) -> list[Arrival]:
        ends = self.log[BACK_OFF_AT_CALL - 1].at + BACK_OFF_SECONDS
        return [call for call in self.log[BACK_OFF_AT_CALL:] if call.at < ends]

    def answer(self, name: str) -> HTTPStatus:
        with self.lock:
            self.in_progress += 1
            call = Arrival(time.monotonic(), name, self.in_progress)
            self.log.append(call)
            refused = len(self.log) == BACK_OFF_AT_CALL or any(n > limit for _, limit, n in self.loads(call))
        if not refused:
            time.sleep(WORK_SECONDS)
        with self.lock:
            self.in_progress -= 1
        return HTTPStatus.TOO_MANY_REQUESTS if refused else HTTPStatus.NO_CONTENT


class Handler(BaseHTTPRequestHandler):
    server: Vendor

    def do_GET(self) -> None:
        status = self.server.answer(self.path.lstrip("/"))
        self.send_response(status)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            self.send_header("Retry-After", str(BACK_OFF_SECONDS))
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Keeps the standard access log off the terminal."""


@contextmanager
def serving() -> Iterator[Vendor]:
    with Vendor() as vendor:
        threading.Thread(target=vendor.serve_forever, daemon=True).start()
        try:
            yield vendor
        finally:
            vendor.shutdown()
