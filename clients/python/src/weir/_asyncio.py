"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import httpx

from . import _turns
from ._claim import Claim, take_claim
from ._connection import Connection
from ._lease import Lease
from ._permit import Permit, take_permit
from ._settings import Client, Settings
from ._values import Duration, Reply
from ._vendor import Vendor


class AsyncWeir(Client):
    """`Weir` for the tasks of one event loop. It differs in one way: a lost lease cancels its block."""

    def _connect(self, settings: Settings) -> None:
        self._connection = _Connection(settings, httpx.AsyncClient(**settings.http_options))

    async def call(self, operation: str, /, **fields: Any) -> Reply:
        """See `Weir.call`."""
        return await self._connection.call(operation, fields)

    @asynccontextmanager
    async def claim(self, *, wait: Duration | None = None, **fields: Any) -> AsyncIterator[Claim]:
        """See `Weir.claim`."""
        claim, lease = await take_claim(self._connection, fields, wait)
        async with _holding(lease):
            yield claim

    @asynccontextmanager
    async def permit(self, **fields: Any) -> AsyncIterator[Permit]:
        """See `Weir.permit`."""
        permit, lease = await take_permit(self._connection, fields)
        async with _holding(lease):
            yield permit

    async def pace(self, **fields: Any) -> Reply:
        """See `Weir.pace`."""
        return await _turns.pace(self._connection, fields)

    async def debounce(self, **fields: Any) -> Reply | None:
        """See `Weir.debounce`."""
        return await _turns.debounce(self._connection, fields)

    def transport(
        self, inner: httpx.AsyncBaseTransport | None = None, *, share_remaining: bool = True, **fields: Any
    ) -> httpx.AsyncBaseTransport:
        """See `Weir.transport`. This one is for an `httpx.AsyncClient`."""
        return _Transport(Vendor(self._connection, fields, share_remaining), inner or httpx.AsyncHTTPTransport())

    async def aclose(self) -> None:
        await self._connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Connection(Connection):
    http: httpx.AsyncClient

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request)

    async def sleep(self, duration: float) -> None:
        await asyncio.sleep(duration)


@asynccontextmanager
async def _holding(lease: Lease | None) -> AsyncIterator[None]:
    """Renews from a task, which cancels the block if the lease is lost."""
    if lease is None:
        yield
        return
    ended = False

    async def ends_within(duration: float) -> bool:
        await asyncio.sleep(duration)
        return ended

    async def keep(block: asyncio.Timeout) -> None:
        await lease.keep(ends_within)
        if not ended:
            block.reschedule(0)

    error = None
    try:
        # A timeout that is made to expire cancels the block, and tells that apart from a cancellation from outside.
        async with asyncio.timeout(None) as block:
            keeper = asyncio.create_task(keep(block), name="weir-lease")
            try:
                yield
            finally:
                ended = True
                keeper.cancel()
    except BaseException as raised:
        error = raised
        raise
    finally:
        await lease.end(error)


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, vendor: Vendor, inner: httpx.AsyncBaseTransport) -> None:
        self._vendor, self._inner = vendor, inner

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await self._vendor.before_request()
        response = await self._inner.handle_async_request(request)
        try:
            await self._vendor.after_response(response)
        except BaseException:
            await response.aclose()
            raise
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()
