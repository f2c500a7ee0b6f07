"""What `why`, `status` and `logs` tell of a job's past, and the one line that `why` opens with."""

import re

import pytest

from harness import FOREVER, GPU, Script, eventually, kinds
from harness.views import output, rows, spread_hyperjob, wait_read_api, wait_state

pytestmark = pytest.mark.davit("--keep-failed=0", config={"davit": {"starvationTimeout": "1s"}})


@pytest.fixture
def world(world):
    wait_read_api(world)
    return world


def told(world, *args):
    return output(world, *args, "-n", world.ns)


def wait_headline(world, name, line):
    def opens_so():
        printed = told(world, "why", name)
        assert re.fullmatch(line, printed.splitlines()[0]), printed
        return printed

    return eventually(opens_so)


def test_causes_and_progress_outlast_the_copy_and_the_leader(world):
    world.queue([world.worker1])
    crash = world.job(name="crash", script=Script(seconds=0, exit_code=137, reason="OOMKilled"))
    sweep = world.job(name="sweep", pods=5, completionMode="Indexed",
                      script=Script(seconds=0).when(index=4, seconds=FOREVER))
    eventually(lambda: re.search(r"Progress: +4 of 5\n", told(world, "status", "sweep")))
    wait_state(world, crash, "Failed")
    output(world, "drain", "worker1")
    eventually(lambda: not world.copies(crash) and not world.pods(crash))
    world.davit.stop()
    world.davit.start()
    wait_read_api(world)

    printed = wait_headline(world, "crash", r"job/crash is Failed on worker1: OOMKilled in pod crash-\w+ "
                                            r"on node \S+, exit code 137")
    [pod] = rows(printed.split("\n\n")[-1]).values()
    assert (pod["CONTAINER"], pod["EXIT-CODE"], pod["REASON"]) == ("main", "137", "OOMKilled")
    logs = world.cli("logs", "sweep", "-n", world.ns)
    assert "attempt 1 went with its copy on worker1: Worker worker1 is being drained" in logs.stderr

    output(world, "uncordon", "worker1")
    wait_state(world, sweep, "Running")
    world.finish(sweep)
    wait_state(world, sweep, "Succeeded")
    attempts = rows(told(world, "status", "sweep").split("\n\n")[1])
    assert [(row["WORKER"], row["PROGRESS"], row["OUTCOME"]) for row in attempts.values()] == [
        ("worker1", "4 of 5", "WorkerDraining: Worker worker1 is being drained"), ("worker1", "5 of 5", "Succeeded")]


def test_why_opens_with_what_matters_most(world):
    queue = world.queue([world.worker1], quota={GPU: 30})
    wait_state(world, world.job(name="first", gpu=8), "Running")
    world.job(name="huge", gpu=8, pods=3)
    wait_headline(world, "huge", f"job/huge is Pending: can never fit: needs 24 {GPU}, the largest worker has 16")
    world.job(name="large", gpu=8, pods=2)
    eventually(lambda: "It has a hold" in told(world, "why", "large"))
    world.job(name="small", gpu=1)
    wait_headline(world, "small", "job/small is Pending: what is free is held for job/large")

    other = world.namespace([world.manager])
    world.local_queue(queue, queue, other)
    world.job(name="guest", namespace=other, gpu=1)
    eventually(lambda: f"held for a waiting job of ClusterQueue {queue}" in output(world, "why", "guest", "-n", other))
    assert "large" not in output(world, "why", "guest", "-n", other, "-o", "json")
    assert rows(output(world, "queues", "-n", other))[queue]["USED-HERE"].count("=0") > 0


def test_amounts_are_current_and_every_job_is_listed_with_its_cause(world):
    queue = world.queue([world.worker1], quota={GPU: 12})
    first, second = world.job(gpu=4), world.job(gpu=8)
    wait_state(world, first, "Running")
    wait_state(world, second, "Running")
    world.wait_pending(world.job(name="next", gpu=6), "0 available")
    world.finish(first)
    wait_headline(world, "next", f"job/next is Pending: waits for quota: needs 6 {GPU}, 4 available")
    for args in (("why", "next", "-o", "json"), ("status", "next"), ("jobs", "-o", "wide")):
        assert set(re.findall(r"\d+ available", told(world, *args))) == {"4 available"}

    misspelt = {"kueue.x-k8s.io/priority-class": world.name("hihg")}
    world.job(name="misspelt", labels=misspelt)
    hyperjob = spread_hyperjob(world, "wide", queue, Script())
    del hyperjob["metadata"]["resourceVersion"], hyperjob["metadata"]["uid"]
    hyperjob["metadata"].update(name="misspelt", labels={**hyperjob["metadata"]["labels"], **misspelt}, annotations={})
    world.manager.create(hyperjob)
    for name in ("job/misspelt", "hyperjob/misspelt"):
        eventually(lambda: "hihg" in rows(told(world, "jobs", "-o", "wide"))[name]["MESSAGE"])
        wait_headline(world, name, f"{name} is Pending: .*hihg.*")

    world.manager.create(kinds.ADMISSION_CHECK.new(check := world.name("budget"), spec={"controllerName": "a.io/b"}))
    world.manager.set_status(kinds.ADMISSION_CHECK.new(check), {"conditions": [
        {"type": "Active", "status": "True", "reason": "Active", "message": "",
         "lastTransitionTime": "2026-01-01T00:00:00Z"}]})
    world.queue([world.worker1], checks=[check])
    world.job(name="checked")
    wait_headline(world, "job/checked", f"job/checked is Pending: AdmissionCheck {check} is Pending")

    lonely = world.namespace([world.manager])
    world.local_queue(queue, queue, lonely)
    world.job(name="homeless", namespace=lonely)

    def refusal():
        printed = output(world, "why", "homeless", "-n", lonely)
        assert re.search(f"{lonely}.* not found", rows(printed.split("\n\n")[-1]).popitem()[1]["OUTCOME"]), printed
        return printed

    eventually(refusal)


def test_a_split_job_keeps_its_failed_pods_on_itself(world):
    world.queue([world.worker1])
    job = world.job(name="trials", pods=3, completionMode="Indexed", backoffLimitPerIndex=0,
                    annotations={"davit.dev/split": "indexes"},
                    script=Script(seconds=0).when(index=1, exit_code=137, reason="OOMKilled"))
    wait_state(world, job, "Failed")
    printed = wait_headline(world, "trials", "job/trials is Failed: OOMKilled in pod trials-.*, exit code 137")
    [pod] = rows(printed.split("\n\n")[-1]).values()
    assert (pod["ATTEMPT"], pod["EXIT-CODE"]) == ("worker1", "137")
