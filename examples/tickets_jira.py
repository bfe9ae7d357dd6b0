"""A receiver in the shape of Jira's "create issue", which is down until it is opened."""

from __future__ import annotations

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

AUTHORIZATION = "Bearer example-token"
PATH = "/rest/api/3/issue"


class Jira(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        # The port is taken but does not listen yet, so connections are refused.
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.summaries: dict[str, str] = {}
        self.refusals: list[int] = []
        self.lock = threading.Lock()

    def open(self) -> None:
        self.server_activate()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def create(self, authorization: str | None, issue: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        with self.lock:
            if authorization != AUTHORIZATION:
                return self.refuse(401, "You are not authenticated.")
            if 429 not in self.refusals:
                return self.refuse(429, "Rate limit exceeded.")
            fields = issue.get("fields", {})
            if not all(fields.get(needed) for needed in ("project", "issuetype", "summary")):
                return self.refuse(400, "An issue needs a project, a type and a summary.")
            number = len(self.summaries) + 1
            self.summaries[f"OPS-{number}"] = fields["summary"]
            return 201, {"id": str(10000 + number), "key": f"OPS-{number}"}

    def refuse(self, status: int, message: str) -> tuple[int, dict[str, Any]]:
        self.refusals.append(status)
        return status, {"errorMessages": [message]}


class Handler(BaseHTTPRequestHandler):
    server: Jira

    def do_POST(self) -> None:
        issue = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.create(self.headers["Authorization"], issue)
        body = json.dumps(reply).encode()
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The example prints its own account."""
