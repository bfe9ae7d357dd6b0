"""A stand-in for a vendor's API. It knows nothing of Weir: it has limits, a bill, a log, and one bad moment."""

from __future__ import annotations

import math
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
# A call costs from 1 to MOST_CREDITS, which only its reply tells.
DAILY_CREDITS, MOST_CREDITS = 120, 3
# Another team shares the account's allowance of calls, and at one point uses all but a few.
ALLOWANCE, SHARED_AT_CALL, LEFT_BY_OTHERS, REFILL_SECONDS = 1000, 30, 6, 5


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
        self.credits = 0
        self.calls_left = ALLOWANCE
        self.refills_at = math.inf
        self.over_allowance = 0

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

    def spend_allowance(self, call: Arrival) -> dict[str, int]:
        """Counts a call, and returns the headers that say what is left."""
        if call.at >= self.refills_at:
            self.calls_left, self.refills_at = ALLOWANCE, math.inf
        if len(self.log) == SHARED_AT_CALL:
            self.calls_left, self.refills_at = LEFT_BY_OTHERS + 1, call.at + REFILL_SECONDS
        self.over_allowance += self.calls_left == 0
        self.calls_left = max(self.calls_left - 1, 0)
        reset = math.ceil(min(self.refills_at - call.at, 3600))
        return {"X-RateLimit-Remaining": self.calls_left, "X-RateLimit-Reset": reset}

    def answer(self, name: str) -> tuple[HTTPStatus, dict[str, int]]:
        with self.lock:
            self.in_progress += 1
            call = Arrival(time.monotonic(), name, self.in_progress)
            self.log.append(call)
            refused = len(self.log) == BACK_OFF_AT_CALL or any(n > limit for _, limit, n in self.loads(call))
            headers = self.spend_allowance(call)
            headers["X-Credits-Used"] = 0 if refused else 1 + len(self.log) % MOST_CREDITS
            self.credits += headers["X-Credits-Used"]
        if not refused:
            time.sleep(WORK_SECONDS)
        with self.lock:
            self.in_progress -= 1
        return HTTPStatus.TOO_MANY_REQUESTS if refused else HTTPStatus.NO_CONTENT, headers


class Handler(BaseHTTPRequestHandler):
    server: Vendor

    def do_GET(self) -> None:
        status, headers = self.server.answer(self.path.lstrip("/"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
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
