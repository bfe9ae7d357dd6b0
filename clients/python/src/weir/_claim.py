"""Becoming a key's original, or waiting for the one that is."""

from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from ._connection import RETRY_PAUSE, Connection
from ._errors import Refused, Unavailable, WaitTimeout
from ._lease import DEFAULT_LEASE, Lease
from ._values import Duration, Fields, Reply, seconds, target

# The most that one `dedup/wait` takes.
LONGEST_WAIT = 1800


@dataclass(slots=True)
class Claim:
    duplicate: bool
    """False for the one run that is to do the work."""
    metadata: str | None
    """The original sets it, and it is stored when its block ends. A duplicate reads it."""
    reply: Reply
    """Weir's reply to the claim."""
    _lease: Lease | None = field(default=None, repr=False)

    def check(self) -> None:
        """Raises `LeaseLost` if the original may no longer hold the claim. It makes no call."""
        if self._lease:
            self._lease.check()


class ClaimLease(Lease):
    claim: Claim

    @property
    def _owner(self) -> str:
        return str(self._reply["originating_execution_id"])

    async def _extend(self) -> bool:
        if (await self._call("dedup/renew", if_owner=self._owner, lease=self._length))["renewed"]:
            return True
        # The block may have confirmed the claim itself, which leaves no lease to renew.
        return bool((await self._call("dedup/view")).get("claimed_at") == self._reply["claimed_at"])

    async def _succeed(self) -> bool:
        try:
            return await self._confirm() if self.claim.metadata is None else await self._set_metadata()
        except Unavailable as error:
            raise self._loss("the work is done, but the claim is not confirmed, so it may be done again") from error

    async def _confirm(self) -> bool:
        return bool((await self._call("dedup/confirm", if_owner=self._owner))["confirmed"])

    async def _set_metadata(self) -> bool:
        try:
            reply = await self._call("dedup/set-metadata", if_owner=self._owner, metadata=self.claim.metadata)
        except (Refused, TypeError, ValueError):
            # The work is done, and bad metadata must not get it done again.
            await self._confirm()
            raise
        return bool(reply["updated"])

    async def _release(self) -> bool:
        return bool((await self._call("dedup/delete", if_owner=self._owner))["deleted"])


async def take_claim(connection: Connection, fields: Fields, wait: Duration | None) -> tuple[Claim, Lease | None]:
    """Claims the key. With `wait`, a duplicate waits for the metadata, and claims again if the original is gone."""
    length = _lease_length(fields)
    deadline = None if wait is None else monotonic() + seconds("wait", wait)
    while True:
        asked = monotonic()
        reply = await connection.call("dedup/claim", fields | {"lease": length})
        # A replay of a claim that is no longer leased means that an earlier try finished the work.
        finished = reply.get("replayed") and not reply.get("leased")
        if reply["duplicate"] is False and not finished:
            lease = ClaimLease(connection, fields, reply, length, asked)
            lease.claim = Claim(False, None, reply, lease)
            await lease.begin()
            return lease.claim, lease

        metadata = reply.get("metadata")
        if metadata is None and deadline is not None and not finished:
            metadata = await _wait_for_metadata(connection, fields, reply["key"], deadline)
            if metadata is None:
                continue
        return Claim(True, metadata, reply), None


def _lease_length(fields: Fields) -> float:
    if fields.get("lease") is not None:
        return seconds("lease", fields["lease"])
    # Weir refuses a lease that is longer than the period, and itself says what is wrong with a bad period.
    with suppress(KeyError, ValueError):
        return min(DEFAULT_LEASE, seconds("period", fields["period"]) or DEFAULT_LEASE)
    return DEFAULT_LEASE


async def _wait_for_metadata(connection: Connection, fields: Fields, key: str, deadline: float) -> str | None:
    """Gives None once the original's claim is gone."""
    while (left := deadline - monotonic()) > 0:
        timeout = round(min(max(left, 0.001), LONGEST_WAIT), 3)
        reply = await connection.call("dedup/wait", target(fields) | {"timeout": timeout})
        match reply["reason"]:
            case "metadata":
                return str(reply["metadata"])
            case "timeout":
                continue
            case "not_found" | "deleted" | "expired" | "lease_expired":
                return None
            case _:
                # Claiming again is safe whatever a newer Weir means by it. The pause keeps that from spinning.
                await connection.sleep(RETRY_PAUSE)
                return None
    raise WaitTimeout(f"the original of {key} set no metadata in time")
