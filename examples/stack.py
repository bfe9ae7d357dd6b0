"""What the examples run on: Redis, two replicas and HAProxy, on free loopback ports."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
START_TIMEOUT = 60


@dataclass(frozen=True)
class Stack:
    address: str
    redis_port: int

    def call(self, operation: str, **fields: Any) -> dict[str, Any]:
        """Calls Weir through HAProxy. The reply gains `replica`, the one that answered."""
        connection = HTTPConnection(self.address, timeout=60)
        try:
            connection.request("POST", f"/v1/{operation}", json.dumps(fields))
            response = connection.getresponse()
            reply = json.load(response)
        finally:
            connection.close()
        if response.status != 200:
            sys.exit(f"{operation}: {reply['detail']}")
        return {**reply, "replica": response.headers["Weir-Replica"]}


class Processes(ExitStack):
    """Servers that log to a temporary folder, and stop in reverse order when the block ends."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="weir-example-")))

    def start(self, name: str, command: Sequence[Any], ready: Callable[[str], Any], **options: Any) -> Any:
        """Runs `command`, and returns the first true value that `ready` makes of its log."""
        log = self.folder / f"{name}.log"
        # The caller's own WEIR_* settings must not reach these replicas.
        env = {key: value for key, value in os.environ.items() if not key.startswith("WEIR_")}
        env.update(options.pop("env", {}))
        with log.open("wb") as output:
            # In a session of its own, so that Ctrl-C leaves the order of stopping to this script.
            process = subprocess.Popen(
                command, stdout=output, stderr=output, env=env, start_new_session=True, **options
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        deadline = time.monotonic() + START_TIMEOUT
        while process.poll() is None and time.monotonic() < deadline:
            if found := ready(log.read_text(errors="replace")):
                return found
            time.sleep(0.02)
        sys.exit(f"{name} did not start:\n{log.read_text(errors='replace')}")


def weir_binary() -> str:
    """WEIR_BIN, or else a release build."""
    if binary := os.environ.get("WEIR_BIN"):
        return binary
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    artifacts = map(json.loads, build.stdout.splitlines())
    return next(artifact["executable"] for artifact in artifacts if artifact.get("executable"))


def serve_command(redis_port: int) -> list[str]:
    return [weir_binary(), "serve", "--listen", "127.0.0.1:0", "--redis-url", f"redis://127.0.0.1:{redis_port}"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_redis(processes: Processes) -> int:
    port = free_port()
    place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", processes.folder]
    command = ["redis-server", ROOT / "deploy/redis.conf", *place]
    processes.start("redis", command, lambda log: "Ready to accept connections" in log)
    return port


def listening_address(log: str) -> str | None:
    whole_lines = log.split("\n")[:-1]
    events = (json.loads(line) for line in whole_lines if line.startswith("{"))
    return next((event["address"] for event in events if event.get("message") == "listening"), None)


def start_haproxy(processes: Processes, replicas: Sequence[str]) -> str:
    # HAProxy inherits a socket that already listens, so early calls queue until it is up.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        env = {f"WEIR_REPLICA_{number}": address for number, address in enumerate(replicas, 1)}
        env["WEIR_BIND"] = f"fd@{listener.fileno()}"
        command = ["haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"]
        processes.start("haproxy", command, lambda _: True, env=env, pass_fds=[listener.fileno()])
        return f"127.0.0.1:{listener.getsockname()[1]}"


def exit_on_signals() -> None:
    """So that the servers are stopped however the example ends."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))


@contextmanager
def running(*serve_arguments: str) -> Iterator[Stack]:
    """Starts the stack. `serve_arguments` go to each replica's `weir serve`."""
    exit_on_signals()
    with Processes() as processes:
        redis_port = start_redis(processes)
        serve = serve_command(redis_port)
        replicas = [
            processes.start(name, [*serve, *serve_arguments], listening_address)
            for name in ("weir-1", "weir-2")
        ]
        yield Stack(start_haproxy(processes, replicas), redis_port)
