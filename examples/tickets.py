"""Alertmanager fires 25 alerts, twice, while Jira is down at first. Each host must get exactly one ticket.

Alertmanager posts straight to Weir, and Weir straight to Jira: the two shipped config files do all the work.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from typing import Any

import stack
from tickets_jira import AUTHORIZATION, Jira

HOSTS = [f"web-{number:02}" for number in range(1, 26)]
OUTAGE_SECONDS = 20
PATIENCE_SECONDS = 90
# Only so that the example ends soon after the outage does.
QUICK_RETRIES = '[throttle]\nretry_min = "1s"\nretry_max = "2s"\n[dispatch]\naction_timeout = "5s"\n'


def call(address: str, path: str, body: Any = None) -> Any:
    connection = HTTPConnection(address, timeout=30)
    try:
        headers = {"Content-Type": "application/json", "Weir-Tenant": "acme"}
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, content, headers)
        response = connection.getresponse()
        reply = response.read().decode()
    finally:
        connection.close()
    require(response.status == 200, f"{path} answered {response.status}: {reply}")
    return json.loads(reply or "null")


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {complaint}")


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.2)


def start_weir(processes: stack.Processes, jira: Jira) -> str:
    shipped = [stack.ROOT / "examples" / name for name in ("sources/alertmanager.toml", "destinations/jira.toml")]
    config = processes.folder / "weir.toml"
    config.write_text("\n".join([QUICK_RETRIES, *(file.read_text() for file in shipped)]))
    serve = [*stack.serve_command(stack.start_redis(processes)), "--config", config]
    env = {"JIRA_URL": jira.url, "JIRA_AUTHORIZATION": AUTHORIZATION}
    replicas = []
    for name in ("weir-1", "weir-2"):
        noting_pid = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', processes.folder / f"{name}.pid"]
        replicas.append(processes.start(name, [*noting_pid, *serve], stack.listening_address, env=env))
    return stack.start_haproxy(processes, replicas)


def start_alertmanager(processes: stack.Processes, weir: str) -> str:
    address, config = f"127.0.0.1:{stack.free_port()}", processes.folder / "alertmanager.yml"
    # Each alert is a group of its own, so that the calls spread over both replicas.
    route = {"receiver": "weir", "group_by": ["..."], "group_wait": "0s"}
    receiver = {"name": "weir", "webhook_configs": [{"url": f"http://{weir}/v1/sources/alertmanager"}]}
    config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
    files = ["--config.file", config, "--storage.path", processes.folder / "alerts"]
    command = ["prometheus-alertmanager", "--cluster.listen-address=", "--web.listen-address", address, *files]
    processes.start("alertmanager", command, lambda log: "TLS is disabled" in log)
    return address


def fire(alertmanager: str, prometheus: str) -> None:
    """Two Prometheus servers watch the same hosts. Their label differs, so Alertmanager passes on both."""
    labels = {"alertname": "DiskFull", "severity": "critical", "prometheus": prometheus}
    alerts = [{"labels": {**labels, "instance": host}, "annotations": {"summary": "95% used"}} for host in HOSTS]
    call(alertmanager, "/api/v2/alerts", alerts)


def audited(weir: str, *results: str) -> list[dict[str, Any]]:
    events = call(weir, "/v1/audit/list", {"page_size": 1000})["events"]
    return [event for event in events if event["result"] in results]


def originals(weir: str, alertmanager: str) -> dict[str, str | None]:
    """The ticket that each host's repeat names. Alertmanager discards Weir's replies, so a dry run asks again."""
    alerts = call(alertmanager, "/api/v2/alerts?filter=prometheus%3Db")
    body = {"alerts": [{"generatorURL": "", **alert, "status": "firing"} for alert in alerts]}
    items = call(weir, "/v1/sources/alertmanager?dry_run=true", body)["results"]
    named = {}
    for alert, item in zip(alerts, items, strict=True):
        require(item["results"][0]["result"] == "duplicate", f"a repeat is no duplicate: {item}")
        named[alert["labels"]["instance"]] = item["results"][0]["duplicate_of"].get("output")
    return named


def report(weir: str, jira: Jira, named: dict[str, str | None], killed: bool) -> None:
    failed = {event["target"]: event["reason"] for event in audited(weir, "error")}
    for host in HOSTS:
        tickets = [key for key, summary in jira.summaries.items() if host in summary]
        if host in failed:
            print(f"{host}  failed: {failed[host]}")
            require(killed and "outcome unknown" in failed[host] and not tickets, f"{host} was lost")
            continue
        print(f"{host}  ticket {', '.join(tickets):7} repeat: duplicate of {named[host]}")
        require(tickets == [named[host]], f"{host} has the tickets {tickets}, and its repeat names {named[host]}")
    require(jira.refusals == [429], f"Jira refused with {jira.refusals}")
    require(len(jira.summaries) + len(failed) == len(HOSTS), f"Jira has {len(jira.summaries)} tickets")
    duplicates = len(audited(weir, "duplicate"))
    print(f"50 alerts, one 429: {len(jira.summaries)} tickets, {duplicates} duplicates, {len(failed)} outcomes unknown")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/example tickets", description=__doc__)
    parser.add_argument("--kill", action="store_true", help="kill -9 a replica during the outage")
    kill = parser.parse_args().kill
    stack.exit_on_signals()
    with stack.Processes() as processes, Jira() as jira:
        weir = start_weir(processes, jira)
        alertmanager = start_alertmanager(processes, weir)
        began = time.monotonic()

        def at(second: float, news: str) -> None:
            time.sleep(max(0, began + second - time.monotonic()))
            print(f"{time.monotonic() - began:3.0f} s  {news}", flush=True)

        at(0, "Jira is down. Alertmanager fires 25 alerts at two replicas")
        fire(alertmanager, "a")
        if kill:
            at(OUTAGE_SECONDS / 2, "kill -9 weir-1")
            os.kill(int((processes.folder / "weir-1.pid").read_text()), signal.SIGKILL)
        at(OUTAGE_SECONDS, "Jira is back, and will answer one 429")
        jira.open()
        wait_until("every action has ended", lambda: len(audited(weir, "ok", "error")) >= len(HOSTS))
        at(0, "Alertmanager fires the 25 alerts again")
        fire(alertmanager, "b")
        wait_until(
            "every repeat is audited as a duplicate",
            lambda: {event["target"] for event in audited(weir, "duplicate")} == set(HOSTS),
        )
        report(weir, jira, originals(weir, alertmanager), kill)


if __name__ == "__main__":
    main()
