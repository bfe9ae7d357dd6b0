"""Holding one of a semaphore's permits."""

from dataclasses import dataclass, field
from time import monotonic

from ._connection import Connection
from ._errors import Shed
from ._lease import DEFAULT_LEASE, Lease
from ._values import Fields, Reply, seconds


@dataclass(frozen=True, slots=True)
class Permit:
    reply: Reply
    """Weir's reply to the acquire."""
    _lease: Lease = field(repr=False)

    def check(self) -> None:
        """Raises `LeaseLost` if the permit may no longer be held. It makes no call."""
        self._lease.check()


class PermitLease(Lease):
    async def _extend(self) -> bool:
        reply = await self._call("concurrency/renew", permit=self._reply["permit"], lease=self._length)
        return bool(reply["renewed"])

    async def _succeed(self) -> bool:
        return await self._release_or_let_lapse()

    async def _release(self) -> bool:
        return bool((await self._call("concurrency/release", permit=self._reply["permit"]))["released"])


async def take_permit(connection: Connection, fields: Fields) -> tuple[Permit, Lease]:
    length = DEFAULT_LEASE if fields.get("lease") is None else seconds("lease", fields["lease"])
    asked = monotonic()
    reply = await connection.call("concurrency/acquire", fields | {"lease": length})
    if reply["admitted"] is not True:
        raise Shed(reply)
    lease = PermitLease(connection, fields, reply, length, asked)
    await lease.begin()
    return Permit(reply, lease), lease
