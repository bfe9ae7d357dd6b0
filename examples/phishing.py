"""One phishing campaign raises 25 detections at once. One run opens a case, and the others comment on it.

Weir, Redis and HAProxy are real. Opening a case and commenting are lines of output.
"""

from __future__ import annotations

import argparse
import json
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stack import Stack, running

DETECTIONS = Path(__file__).with_name("phishing.jsonl")
CAMPAIGN = "${cs.hash.sha1(data['Detection.sender'] + ' ' + data['Detection.url'])}"


@dataclass(frozen=True)
class Outcome:
    opened: bool
    key: str
    replica: str


def report(detection: dict[str, str], text: str) -> None:
    # One write, so that the lines of concurrent runs do not mix.
    sys.stdout.write(f"{detection['id']}  {detection['recipient']:<22}{text}\n")
    sys.stdout.flush()


def open_case() -> str:
    """Stands in for the case system, which takes a moment."""
    time.sleep(0.5)
    return "CS-4711"


def triage(weir: Stack, detection: dict[str, str]) -> Outcome:
    """One execution of the workflow."""
    run = detection["id"]
    call = partial(weir.call, definition_id="phishing", execution_id=run)

    claim = call("dedup/claim", key=CAMPAIGN, data={"Detection": detection}, period="1h", label=detection["subject"])
    if not claim["duplicate"]:
        case = open_case()
        report(detection, f"opened {case}")
        call("dedup/set-metadata", key=claim["key"], metadata=case, if_owner=run)
    else:
        wait = call("dedup/wait", key=claim["key"], timeout="1m")
        if wait["reason"] != "metadata":
            sys.exit(f"{run} got no case id: {wait['reason']}")
        # The case system's limit binds every workflow of the tenant, hence the cid scope.
        slot = call("ratelimit/acquire", scope="cid", key="case-api", limit=10, every="1s", max_wait="1m")
        if not slot["admitted"]:
            sys.exit(f"{run} was shed; a slot opens in {slot['retry_after']} s")
        report(detection, f"commented on {wait['metadata']}, paced {slot['waited']:.1f} s")
    return Outcome(opened=not claim["duplicate"], key=claim["key"], replica=claim["replica"])


def summary(outcomes: list[Outcome]) -> str:
    opened = sum(outcome.opened for outcome in outcomes)
    claims = Counter(outcome.replica for outcome in outcomes)
    spread = ", ".join(f"{count} on {replica}" for replica, count in sorted(claims.items()))
    return f"{len(outcomes)} detections ({spread}): {opened} case, {len(outcomes) - opened} comments"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave the servers up until Ctrl-C")
    keep = parser.parse_args().keep
    detections = [json.loads(line) for line in DETECTIONS.read_text("utf-8-sig").splitlines() if line.strip()]

    with running() as weir, ThreadPoolExecutor(len(detections)) as runs:
        outcomes = list(runs.map(partial(triage, weir), detections))
        print(summary(outcomes))
        if keep:
            redis_cli = f"redis-cli -p {weir.redis_port}"
            print(f"\n{redis_cli} HGETALL 'weir:{{default}}:dedup:def:phishing:{outcomes[0].key}'")
            print(f"{redis_cli} HGETALL 'weir:{{default}}:ratelimit:cid:case-api'")
            print(f"\nWeir is at http://{weir.address}/docs until Ctrl-C.", flush=True)
            signal.pause()


if __name__ == "__main__":
    main()
