"""The client for ordinary, blocking code."""

import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar, cast

import httpx

from . import _turns
from ._claim import Claim, take_claim
from ._connection import Connection
from ._lease import Lease
from ._permit import Permit, take_permit
from ._settings import Client, Settings
from ._values import Duration, Reply
from ._vendor import Vendor

T = TypeVar("T")


class Weir(Client):
    """Calls Weir. Threads may share one. Keywords are the API's field names."""

    def _connect(self, settings: Settings) -> None:
        self._connection = _Connection(settings, httpx.Client(**settings.http_options))

    def call(self, operation: str, /, **fields: Any) -> Reply:
        """Calls any operation, such as `dedup/view`, and gives its reply."""
        return _run(self._connection.call(operation, fields))

    @contextmanager
    def claim(self, *, wait: Duration | None = None, **fields: Any) -> Iterator[Claim]:
        """Claims a key. The block runs for a duplicate too, so branch on `claim.duplicate`.

        The original's claim is renewed meanwhile, confirmed on success and released on an exception.
        With `wait`, a duplicate first waits for `claim.metadata`, and takes over if the original fails.
        """
        claim, lease = _run(take_claim(self._connection, fields, wait))
        with _holding(lease):
            yield claim

    @contextmanager
    def permit(self, **fields: Any) -> Iterator[Permit]:
        """Runs the block under a semaphore's permit, which is renewed meanwhile. Raises `Shed` if it gets none."""
        permit, lease = _run(take_permit(self._connection, fields))
        with _holding(lease):
            yield permit

    def pace(self, **fields: Any) -> Reply:
        """Returns when a rate limit, or each of `limits`, admits the caller. Raises `Shed` if it does not."""
        return _run(_turns.pace(self._connection, fields))

    def debounce(self, **fields: Any) -> Reply | None:
        """Joins a burst. The caller that is to act gets the reply with its `items`, and the others None."""
        return _run(_turns.debounce(self._connection, fields))

    def transport(
        self, inner: httpx.BaseTransport | None = None, *, share_remaining: bool = True, **fields: Any
    ) -> httpx.BaseTransport:
        """For an `httpx.Client`: paces each request with these fields, and shares the vendor's limit headers."""
        return _Transport(Vendor(self._connection, fields, share_remaining), inner or httpx.HTTPTransport())

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Connection(Connection):
    """Its coroutines block in place of suspending, which is what lets `_run` finish them in one step."""

    http: httpx.Client

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request)

    async def sleep(self, duration: float) -> None:
        time.sleep(duration)


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    raise AssertionError("a coroutine of the blocking client was suspended")


@contextmanager
def _holding(lease: Lease | None) -> Iterator[None]:
    """Renews from a thread. Nothing can stop the block from there, so a loss is raised when the block ends."""
    if lease is None:
        yield
        return
    ended = threading.Event()

    async def ends_within(duration: float) -> bool:
        return ended.wait(duration)

    threading.Thread(target=lambda: _run(lease.keep(ends_within)), name="weir-lease", daemon=True).start()
    error = None
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        ended.set()
        _run(lease.end(error))


class _Transport(httpx.BaseTransport):
    def __init__(self, vendor: Vendor, inner: httpx.BaseTransport) -> None:
        self._vendor, self._inner = vendor, inner

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        _run(self._vendor.before_request())
        response = self._inner.handle_request(request)
        try:
            _run(self._vendor.after_response(response))
        except BaseException:
            response.close()
            raise
        return response

    def close(self) -> None:
        self._inner.close()
