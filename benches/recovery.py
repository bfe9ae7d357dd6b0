"""Times lists, searches and a bulk retry among 100,000 activities, with the longest script of each from SLOWLOG."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))
from servers import Server, hardware, start_weir  # noqa: E402
from stack import Processes  # noqa: E402

ACTIVITIES = 100_000
# Stores ended activities as docs/redis-layout.md describes them. One in 333 has failed.
SEED = """
local each, first, base, p = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), "weir:{t0}:"
for from = first, first + 999, each do
  local id, counts = "run-" .. from, {}
  for n = from, from + each - 1 do
    local status = n % 333 == 0 and "failed" or "succeeded"
    counts[status] = (counts[status] or 0) + 1
    redis.call("HSET", p .. "execution:" .. id, "activity:" .. n, string.format(
      '{"activity_id":"%d","action":"evict","attempt":1,"position":%d,"status":"%s","created_at":%.0f,'
      .. '"updated_at":%.0f,"rule":"privileged","target":"v1/Pod prod/pod-%d-x",'
      .. '"dispatched":{"idempotency_key":"%040d","idempotent":true,"tries":1}}',
      n, n - from, status, base + n, base + n, n, n))
  end
  local status, last = counts.failed and "failed" or "succeeded", string.format("%.0f", base + from + each - 1)
  redis.call("HSET", p .. "executions", id, string.format(
    '{"activities":%d,"bytes":0,"counts":%s,"created_at":%.0f,"status":"%s","updated_at":%s}',
    each, cjson.encode(counts), base + from, status, last))
  redis.call("ZADD", p .. "executions:by-status", 0, string.format("%s %.0f * %s", status, base + from, id))
  redis.call("ZADD", p .. "executions:idle", last, id)
end
redis.call("HINCRBY", p .. "activities", "activities", 1000)
"""
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("list", {}),
    ("list", {"status": "failed"}),
    ("list", {"search": "POD-7-x"}),
    ("retry-all", {"status": "failed"}),
]


def measure(weir: Server, verb: str, body: dict[str, Any]) -> str:
    assert weir.redis
    weir.redis.run("SLOWLOG", "RESET")
    began, path = time.monotonic(), f"/v1/activities/{verb}"
    reply = weir.post(path, json.dumps(body))
    while "search" in body and "next_cursor" in reply:
        reply = weir.post(path, json.dumps({**body, "cursor": reply["next_cursor"]}))
    seconds = time.monotonic() - began
    command = ["redis-cli", "-p", str(weir.redis.port), "--json", "SLOWLOG", "GET", "-1"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    log = json.loads(printed.decode(errors="replace"), strict=False)
    runs = sorted(entry[2] / 1000 for entry in log) or [0]
    found = reply["changed"] if "changed" in reply else len(reply["activities"])
    return f"{found} in {seconds:.2f} s; runs: median {runs[len(runs) // 2]:.1f} ms, longest {runs[-1]:.1f} ms"


def main() -> None:
    print(hardware())
    for each in (1, 1000):
        with Processes() as processes:
            weir, base = start_weir(processes), int((time.time() - 60) * 1e6)
            assert weir.redis
            for first in range(0, ACTIVITIES, 1000):
                weir.redis.run("EVAL", SEED, "0", str(each), str(first), str(base))
            weir.redis.run("CONFIG", "SET", "slowlog-log-slower-than", "500", "slowlog-max-len", "100000")
            for verb, body in CALLS:
                print(f"{each} an execution, {verb} {json.dumps(body)}: {measure(weir, verb, body)}", flush=True)


if __name__ == "__main__":
    main()
