"""Starts real operators and gang schedulers on the local fleet, each when a test first needs it."""

import base64
import json
from pathlib import Path
from typing import Sequence

import pytest

from localfleet import kinds
from localfleet.client import Client
from localfleet.cluster import Cluster, FleetError
from localfleet.fleet import scratch_directory
from localfleet.kinds import Json, Kind
from localfleet.processes import Workspace
from localfleet.waiting import eventually

from .crds import Crds, upstream
from .frameworks import abilities, real_crd
from .projects import NAMESPACE, PROJECTS, VOLCANO_QUEUE, Project, Webhook
from .ray_dashboard import RayDashboard
from .sandbox import Sandbox
from .stage import Stage


def missing_programs(directory: Path, names: Sequence[str] = tuple(PROJECTS)) -> list[str]:
    return [program for name in names for program in PROJECTS[name].programs if not (directory / program).is_file()]


def _registration(webhook: Webhook, name: str, cluster: Cluster, port: int) -> Json:
    group, _, version = webhook.kind.api_version.rpartition("/")
    return {"name": f"{webhook.kind.plural}.{name}.example.com", "sideEffects": "None", "timeoutSeconds": 30,
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": f"https://127.0.0.1:{port}{webhook.path}",
                             "caBundle": base64.b64encode(cluster.ca.cert.read_bytes()).decode()},
            "rules": [{"apiGroups": [group], "apiVersions": [version], "resources": [webhook.kind.plural],
                       "operations": list(webhook.operations)}]}


class Operators:
    def __init__(self, stage: Stage, directory: Path) -> None:
        self.directory, self.ray = directory, RayDashboard()
        self._stage, self._crds = stage, Crds(stage.ledger)
        self._workers = [worker for worker in stage.fleet.workers if worker.spec.controllers]
        self._workspace = Workspace(scratch_directory("davit-operators-"))
        self._sandboxes: dict[tuple[str, str, Cluster], Sandbox] = {}
        self._installed: set[tuple[Cluster, Kind]] = set()
        self._created: list[tuple[Cluster, Json]] = []
        self._reconfigured: set[tuple[str, Cluster]] = set()
        self._started: set[str] = set()

    def need(self, *names: str) -> None:
        """Skips the test unless all their programs are there."""
        for name in names:
            project = PROJECTS[name]
            self.need(*project.needs)
            if missing := missing_programs(self.directory, [name]):
                pytest.skip(f"{self.directory} lacks {', '.join(missing)}")
            if name not in self._started and name != "torchrun":
                self._install(name, project)
                self._started.add(name)

    def reconfigure(self, name: str, cluster: Cluster, *flags: str) -> None:
        """Restart an operator with further flags, until the test ends."""
        self.need(name)
        self._reconfigured.add((name, cluster))
        self._start(name, cluster, flags)
        self._wait(name, cluster)

    def end_test(self) -> None:
        for box in self._sandboxes.values():
            assert box.process.running, f"{box.process.name} exited:\n{box.process.tail()}"
        while self._reconfigured:
            name, cluster = self._reconfigured.pop()
            self._start(name, cluster)
            self._wait(name, cluster)

    def logs(self) -> dict[str, str]:
        return {box.process.name: box.process.tail(15) for box in self._sandboxes.values()}

    def close(self) -> None:
        for cluster, obj in self._created:
            cluster.delete(obj)
        self._workspace.remove()
        self.ray.listener.close()
        self._crds.restore()

    def _install(self, name: str, project: Project) -> None:
        clusters = [self._stage.fleet.manager] * project.on_manager + self._workers
        folder = self.directory / "crds" if (self.directory / "crds").is_dir() else upstream("crds")
        for cluster in clusters:
            cluster.apply(kinds.NAMESPACE.new(NAMESPACE))
            new = [kind for kind in project.kinds if (cluster, kind) not in self._installed]
            self._installed.update((cluster, kind) for kind in new)
            self._crds.install(cluster, *(real_crd(kind, folder) for kind in new),
                               *(obj for obj in project.objects if Kind.of(obj) == kinds.CRD))
            for obj in project.objects:
                if Kind.of(obj) != kinds.CRD:
                    self._create(cluster, obj)
            for program in project.programs:
                box = self._sandboxes[name, program, cluster] = Sandbox(
                    self._workspace, self.directory / program, cluster, NAMESPACE, [self.ray.listener.port])
                for file, content in project.files.items():
                    (box.directory / file).write_text(json.dumps(content))
            self._start(name, cluster)
        for cluster in clusters:
            self._wait(name, cluster)
            self._register_webhooks(name, cluster)
        wanted = {f"{kind.api_version}/{kind.plural}" for kind in project.kinds[:1]} or {f"gang:{name}"}
        for worker in self._workers if project.is_ability else []:
            eventually(lambda: wanted <= set(abilities(self._stage.davit, worker)), f"Davit to notice {name}")

    def _create(self, cluster: Cluster, obj: Json) -> None:
        self._stage.cleaner.spare(cluster, cluster.apply(obj))
        self._created.append((cluster, obj))

    def _start(self, name: str, cluster: Cluster, flags: Sequence[str] = ()) -> None:
        project = PROJECTS[name]
        for program, own_flags in project.programs.items():
            box = self._sandboxes[name, program, cluster]
            box.process.stop()
            cluster.delete(kinds.LEASE.new(name, NAMESPACE))
            box.start([*own_flags, *flags], {**project.env, "HTTP_PROXY": f"http://127.0.0.1:{self.ray.listener.port}"})

    def _wait(self, name: str, cluster: Cluster) -> None:
        project = PROJECTS[name]
        boxes = [self._sandboxes[name, program, cluster] for program in project.programs]
        server = Client(boxes[0].webhook_port, cluster.tls)
        server.headers["Content-Type"] = "text/plain"  # Volcano's webhooks panic on an empty JSON body.

        def ready() -> bool:
            for box in boxes:
                if not box.process.running:
                    raise FleetError(f"{box.process.name} exited:\n{box.process.tail()}")
            return (all(server.answers(webhook.path) for webhook in project.webhooks)
                    and (name != "volcano" or cluster.exists(VOLCANO_QUEUE.new("default"))))

        eventually(ready, f"{name} on {cluster.name}", timeout=180)
        server.close()

    def _register_webhooks(self, name: str, cluster: Cluster) -> None:
        project = PROJECTS[name]
        port = self._sandboxes[name, next(iter(project.programs)), cluster].webhook_port
        for mutates, kind in ((True, kinds.MUTATING_WEBHOOKS), (False, kinds.VALIDATING_WEBHOOKS)):
            webhooks = [_registration(each, name, cluster, port)
                        for each in project.webhooks if each.mutates == mutates]
            self._create(cluster, kind.new(name, webhooks=webhooks))
