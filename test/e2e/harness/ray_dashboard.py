"""Stands in for the Ray processes that KubeRay calls, as its HTTP proxy: simulated Pods run nothing."""

import json
from typing import Any
from urllib.parse import urlsplit

from localfleet.serving import Handler, Listener


class RayDashboard:
    """A Ray job is RUNNING until `outcomes` gives its RayJob's namespace and name another status."""

    def __init__(self) -> None:
        self.outcomes: dict[tuple[str, str], str] = {}
        answer = self._answer

        class Proxy(Handler):
            def do_GET(self) -> None:
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.reply(200, [("Content-Type", "application/json")], json.dumps(answer(self.path)).encode())

            do_POST = do_PUT = do_DELETE = do_GET

        def serve(connection: Any) -> None:
            Proxy(connection, connection.getpeername(), self.listener)

        self.listener: Listener = Listener(serve)

    def _answer(self, url: str) -> object:
        parts = urlsplit(url)
        if not parts.path.startswith("/api/jobs/"):
            return {"applications": {"app": {"name": "app", "status": "RUNNING", "deployments": {}}}}
        job_id, namespace = parts.path.split("/")[3], parts.netloc.split(".")[1]
        return {"job_id": job_id, "stopped": True,
                "status": self.outcomes.get((namespace, job_id.rpartition("-")[0]), "RUNNING")}
