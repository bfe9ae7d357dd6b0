"""Six detections start six Temporal workflows. The original's claim fails once, after it went through.

Temporal, Weir, Redis and HAProxy are real. Opening a case and commenting are stand-ins.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.client import Client, WorkflowHistory
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

# The client of this checkout, so that the example needs no install of it.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "clients/python/src"))

from phishing import DETECTIONS
from stack import Processes, free_port, running
from temporal_workflow import Fields, Phishing, WeirActivities
from weir import Weir

RUNS = 6
QUEUE = "phishing"


class FailsAfterClaiming(WeirActivities):
    @activity.defn
    def call_weir(self, operation: str, fields: Fields) -> Fields:
        reply = super().call_weir(operation, fields)
        if reply.get("duplicate") is False and activity.info().attempt == 1:
            raise ApplicationError("the reply to the claim was lost", category=ApplicationErrorCategory.BENIGN)
        return reply


@activity.defn
def open_case(_detection: dict[str, str]) -> str:
    return "CS-4711"


@activity.defn
def comment(_case: str, _detection: dict[str, str]) -> None:
    """Stands in for the case system."""


def start_temporal(processes: Processes) -> str:
    port = free_port()
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    # Or the server would report to its makers.
    env = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    processes.start("temporal", command, lambda log: "Metrics:" in log, env=env)
    return f"127.0.0.1:{port}"


def remarks(history: WorkflowHistory) -> str:
    """What Temporal recorded of a run's retries and timers."""
    found = []
    for event in history.events:
        if (started := event.activity_task_started_event_attributes).attempt > 1:
            found.append(f"retried because {started.last_failure.message}")
        if event.HasField("timer_started_event_attributes"):
            timer = event.timer_started_event_attributes.start_to_fire_timeout.ToTimedelta()
            found.append(f"a timer of {timer.total_seconds():.1f} s")
    return "".join(f", {remark}" for remark in found)


async def triage(client: Client, detection: dict[str, str]) -> WorkflowHistory:
    run = await client.start_workflow(
        Phishing.run, detection, id=detection["id"], task_queue=QUEUE, execution_timeout=timedelta(minutes=2)
    )
    outcome = await run.result()
    history = await run.fetch_history()
    print(f"{run.id}  {outcome}{remarks(history)}", flush=True)
    return history


async def triage_all(temporal: str, address: str) -> list[WorkflowHistory]:
    detections = map(json.loads, DETECTIONS.read_text("utf-8-sig").splitlines()[:RUNS])
    client = await Client.connect(temporal)
    # A slot for each run: duplicates that wait must not crowd out the original.
    with ThreadPoolExecutor(RUNS) as threads, Weir(f"http://{address}", retry_for=0) as weir:
        async with Worker(
            client,
            task_queue=QUEUE,
            workflows=[Phishing],
            activities=[FailsAfterClaiming(weir).call_weir, open_case, comment],
            activity_executor=threads,
            max_concurrent_activities=RUNS,
        ):
            return await asyncio.gather(*(triage(client, detection) for detection in detections))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=Path, metavar="FILE", help="save the runs' event histories as JSON")
    file = parser.parse_args().histories
    with running() as weir, Processes() as processes:
        histories = asyncio.run(triage_all(start_temporal(processes), weir.address))
    if file:
        file.write_text(json.dumps([history.to_json_dict() for history in histories], indent=2))


if __name__ == "__main__":
    main()
