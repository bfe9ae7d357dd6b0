"""What a claim and a permit share: a lease that is renewed while a block runs, and settled when it ends."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from time import monotonic

from ._connection import Connection, log
from ._errors import LeaseLost, WeirError
from ._values import Fields, Reply, target

DEFAULT_LEASE = 60.0


class Lease(ABC):
    def __init__(self, connection: Connection, fields: Fields, reply: Reply, length: float, asked: float) -> None:
        """`asked` is when the lease was asked for, so it is sure to run for `length` from then."""
        self._connection = connection
        self._target = target(fields) | {"key": reply["key"], "key_from": None, "data": None}
        self._reply = reply
        self._length = length
        self._renewed = asked
        self._lost: str | None = None

    @abstractmethod
    async def _extend(self) -> bool:
        """Renews the lease, and tells whether it was still held."""

    @abstractmethod
    async def _succeed(self) -> bool:
        """Settles it after a block that succeeded, and tells whether it was still held."""

    @abstractmethod
    async def _release(self) -> bool:
        """Gives it back, and tells whether it was still held."""

    @property
    def _deadline(self) -> float:
        # The last sixth of the lease is the block's time to stop in.
        return self._renewed + self._length * 5 / 6

    @property
    def _renewal_due_in(self) -> float:
        return self._renewed + self._length / 3 - monotonic()

    async def _call(self, operation: str, **fields: object) -> Reply:
        return await self._connection.call_by(self._deadline, operation, self._target | fields)

    def check(self) -> None:
        if not self._lost and monotonic() > self._deadline:
            self._lost = "it could not be renewed in time"
        if self._lost:
            raise self._loss(self._lost)

    def _loss(self, cause: str) -> LeaseLost:
        return LeaseLost(f"the lease on {self._target['key']} is lost: {cause}")

    async def begin(self) -> None:
        """After a long wait or a lost reply, there is no telling how much of the lease is left. So it is renewed."""
        if self._reply.get("replayed") or self._renewal_due_in <= 0:
            self._renewed = monotonic()
            await self._renew()
            self.check()

    async def _renew(self) -> None:
        asked = monotonic()
        try:
            self.check()
            if await self._extend():
                self._renewed = asked
            else:
                self._lost = "it lapsed, or was deleted"
        except Exception as error:
            # This runs in the background, where an error would reach nobody. `check` raises it.
            self._lost = self._lost or str(error)

    async def keep(self, ends_within: Callable[[float], Awaitable[bool]]) -> None:
        """Renews until the lease is lost or the block ends. `ends_within` waits that many seconds for the end."""
        while not self._lost and not await ends_within(self._renewal_due_in):
            await self._renew()

    async def end(self, error: BaseException | None) -> None:
        """Settles the lease after a block that raised `error`, if any. Raises `LeaseLost` if it was not held."""
        try:
            self.check()
            if not await (self._succeed() if error is None else self._release_or_let_lapse()):
                raise self._loss("it lapsed, or was deleted")
        except LeaseLost as lost:
            if error is None or isinstance(error, Exception):
                raise
            # Ctrl-C, an exit or a cancellation must go on its way.
            error.add_note(str(lost))

    async def _release_or_let_lapse(self) -> bool:
        try:
            return await self._release()
        except WeirError as error:
            log.warning("%s stays taken until its lease lapses: %s", self._target["key"], error)
            return True
