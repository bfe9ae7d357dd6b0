"""Calls Weir, and repeats a call with the same request id while its outcome is unknown."""

import logging
import random
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from time import monotonic
from uuid import uuid4

import httpx

from ._errors import Refused, Unavailable
from ._settings import Settings
from ._values import DAY, Fields, Reply, seconds, to_json

log = logging.getLogger("weir")

# A service that has never answered is more often a wrong URL than a restart.
FIRST_CONTACT = 3.0
# Three missed heartbeats.
SILENCE = 45.0
# A replica answers within this time unless it holds the call.
LONGEST_ANSWER = 6.0
RETRY_PAUSE = 0.25


class Connection(ABC):
    def __init__(self, settings: Settings, http: httpx.Client | httpx.AsyncClient) -> None:
        self.http = http
        self._retry_for = settings.retry_for
        self._definition_id = settings.definition_id
        self._reached = False

    @abstractmethod
    async def send(self, request: httpx.Request) -> httpx.Response: ...

    @abstractmethod
    async def sleep(self, duration: float) -> None: ...

    async def call(self, operation: str, fields: Fields) -> Reply:
        """Keeps trying until Weir has been away for `retry_for`. A broken hold resumes with the time it has left."""
        began = failing_since = monotonic()
        request_id, waits = uuid4().hex, _waits(operation, fields)
        silence = SILENCE if fields.get("heartbeat") in (None, True) else None
        while True:
            sent = monotonic()
            try:
                return await self._attempt(operation, fields, request_id, silence)
            except Unavailable as error:
                # A hold that broke marks the start of an outage. Silence does too while the wait could still be
                # running, since the replica's heartbeats may be further apart than usual.
                silent = isinstance(error.__cause__, httpx.TimeoutException)
                may_be_waiting = monotonic() - began < _longest_hold(operation, waits)
                if monotonic() - sent > LONGEST_ANSWER and (may_be_waiting or not silent):
                    failing_since = monotonic()
                patience = self._retry_for if self._reached else min(self._retry_for, FIRST_CONTACT)
                if monotonic() - failing_since >= patience:
                    raise
                await self._pause_after(error)
            waited = monotonic() - began
            fields = fields | {name: round(max(wait - waited, min(wait, 1)), 3) for name, wait in waits.items()}

    async def call_by(self, deadline: float, operation: str, fields: Fields) -> Reply:
        """For a call that is never held, and is of no use after `deadline`, a time by `time.monotonic`."""
        request_id = uuid4().hex
        # One stalled attempt must not use up the time of all.
        silence = min(max((deadline - monotonic()) / 2, RETRY_PAUSE), LONGEST_ANSWER)
        while True:
            try:
                return await self._attempt(operation, fields, request_id, silence)
            except Unavailable as error:
                if monotonic() + RETRY_PAUSE >= deadline:
                    raise
                await self._pause_after(error)
            silence = min(silence, max(deadline - monotonic(), 0.001))

    async def _pause_after(self, error: Unavailable) -> None:
        log.info("trying again: %s", error)
        await self.sleep(random.uniform(RETRY_PAUSE / 2, RETRY_PAUSE))

    async def _attempt(self, operation: str, fields: Fields, request_id: str, silence: float | None) -> Reply:
        if not re.fullmatch(r"[\w-]+(/[\w-][\w.-]*)?", operation, re.ASCII):
            raise ValueError(f"{operation!r} is no operation; write it as 'dedup/view'")
        if self._definition_id and not _is_source(operation):
            fields = {"definition_id": self._definition_id} | fields
        request = self.http.build_request(
            "POST",
            operation,
            content=to_json(fields),
            # A `request_id` among the fields wins over this.
            headers={"Idempotency-Key": request_id},
            timeout=httpx.Timeout(silence, connect=min(silence or FIRST_CONTACT, FIRST_CONTACT)),
        )
        unanswered = f"no answer to {operation} from {request.url.netloc.decode()}"
        try:
            response = await self.send(request)
        except httpx.RequestError as error:
            self._reached |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise Unavailable(f"{unanswered}: {error!r}") from error
        self._reached = True

        status, body = response.status_code, _json_object(response)
        if status == httpx.codes.OK and body is not None:
            return body
        problem = body or {}
        detail = str(problem.get("detail") or f"the reply has status {status}, and is not a whole answer of Weir's")
        if status == httpx.codes.OK or response.is_server_error:
            raise Unavailable(f"{unanswered}: {detail}")
        raise Refused(detail, status, problem.get("code"), problem.get("field"))


def _json_object(response: httpx.Response) -> Reply | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _is_source(operation: str) -> bool:
    """A source's body is another tool's JSON, and holds none of Weir's fields."""
    return operation.startswith("sources/")


def _waits(operation: str, fields: Fields) -> dict[str, float]:
    """The field that limits how long the call is held, if it has one, in seconds."""
    for name in () if _is_source(operation) else ("max_wait", "timeout"):
        # Weir itself says what is wrong with a bad duration.
        with suppress(KeyError, ValueError):
            return {name: seconds(name, fields[name])}
    return {}


def _longest_hold(operation: str, waits: dict[str, float]) -> float:
    open_ended = operation in ("dedup/wait", "debounce/join", "activities/start")
    return max(waits.values(), default=DAY if open_ended else 0)
