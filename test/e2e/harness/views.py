"""For tests of the read API and kubectl-davit."""

import json
import re
from typing import Any, Optional

from localfleet import kinds, manifests, objects
from localfleet.installation import DEPLOY
from localfleet.kinds import Json, Kind
from localfleet.simulated_pod import Script
from localfleet.waiting import eventually

from .world import User, World

READ_API = "davit.dev/v1alpha1"
VISIBILITY_API = "visibility.kueue.x-k8s.io/v1beta2"
JOB_VIEW, QUEUE_VIEW, WORKER_VIEW = (Kind(READ_API, f"{name}View") for name in ("Job", "Queue", "Worker"))
USER_ROLES = {role["metadata"]["name"]: role["rules"] for role in manifests.load(DEPLOY / "manager/user-roles.yaml")}
READ_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get"]}


def wait_read_api(world: World) -> None:
    for path in (WORKER_VIEW.path(), f"/apis/{VISIBILITY_API}"):
        eventually(lambda: world.manager.answers(path), path)


def viewer(world: World, *rules: Json, namespace: Optional[str] = None) -> User:
    """Someone with the role davit-view and these rules in one namespace, once that has taken effect."""
    user = world.user(*USER_ROLES["davit-view"], *rules, namespace=namespace)
    eventually(lambda: user.client.answers(JOB_VIEW.path(namespace or world.ns)))
    return user


def output(world: World, *args: object, **options: Any) -> str:
    """What a command that must succeed prints."""
    done = world.cli(*args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def failure(world: World, *args: object, **options: Any) -> str:
    """What a command that must fail says on standard error."""
    done = world.cli(*args, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def rows(table: str) -> dict[str, dict[str, str]]:
    """A printed table, by first column and then by heading."""
    headings, *lines = (re.split(r" {3,}", line.strip()) for line in table.strip("\n").splitlines())
    return {line[0]: dict(zip(headings, line)) for line in lines}


def wait_state(world: World, job: Json, state: str) -> Json:
    """Returns the job's view."""
    def found() -> Json:
        name = f"{job['kind'].lower()}.{job['metadata']['name']}"
        view = world.manager.get(JOB_VIEW, name, job["metadata"]["namespace"])
        assert view["state"] == state, json.dumps(view)
        return view

    return eventually(found, f"{job['metadata']['name']} to be {state}")


def spread_hyperjob(world: World, name: str, queue: str, script: Script, pods: int = 2, gpu: int = 1) -> Json:
    """Submits a HyperJob with the part NAME-WORKER-0 on each of worker1 and worker2."""
    task = {"name": "rank", "replicas": pods, "template": objects.pod_template(script, gpu=gpu)}
    parts = [{"name": worker.name, "clusterNames": [worker.name], "templateSpec": {"tasks": [task]}}
             for worker in (world.worker1, world.worker2)]
    return world.manager.create(kinds.HYPER_JOB.new(name, world.ns, labels={objects.QUEUE_LABEL: queue},
                                                    spec={"replicatedJobs": parts}))
