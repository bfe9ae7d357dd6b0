"""Waiting for a turn: a rate limit's slot, or the end of a burst."""

from uuid import uuid4

from ._connection import Connection
from ._errors import Shed
from ._values import Fields, Reply


def _with_request_id(fields: Fields) -> Fields:
    """With `block=False`, the wait is slept here, and only a repeat of the same request id resumes it."""
    return fields | {"request_id": fields.get("request_id") or uuid4().hex}


async def pace(connection: Connection, fields: Fields) -> Reply:
    operation = "ratelimit/acquire-all" if "limits" in fields else "ratelimit/acquire"
    fields = _with_request_id(fields)
    while (reply := await connection.call(operation, fields))["admitted"] is not True:
        if reply["exceeded_wait_timeout"]:
            raise Shed(reply)
        await connection.sleep(reply["retry_after"])
    return reply


async def debounce(connection: Connection, fields: Fields) -> Reply | None:
    fields = _with_request_id(fields)
    while (reply := await connection.call("debounce/join", fields)).get("pending"):
        await connection.sleep(reply["retry_after"])
    return reply if reply["fire"] is True else None
