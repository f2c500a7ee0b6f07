"""Shorthands for the tests of queues, quota and placement."""

from harness import condition, eventually, kinds

PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"


def cluster_queue(world, name):
    return world.manager.get(kinds.CLUSTER_QUEUE, name)


def local_queue(world, name):
    return world.manager.get(kinds.LOCAL_QUEUE, name, world.ns)


def edit(world, obj, **spec):
    return world.manager.patch(obj, {"spec": spec})


def priority(world, value):
    """The labels that put a job in a new WorkloadPriorityClass."""
    name = world.name("priority")
    world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(name, value=value))
    return {PRIORITY_LABEL: name}


def start(world, queue=None, on=None, **options):
    """Submit a job, and wait for its copy."""
    job = world.job(queue, **options)
    world.wait_copy(job, on)
    return job


def hold(world, queue=None, why="", **options):
    """Submit a job, and wait until it says why it cannot start."""
    job = world.job(queue, **options)
    world.wait_pending(job, why)
    assert not world.copies(job)
    return job


def status(world, job):
    return world.workload(job).get("status", {})


def is_admitted(world, job):
    workload = world.workload(job)
    return bool(condition(workload, "Admitted", "True")) and not condition(workload, "Evicted", "True")


def evictions(world, job):
    """From reason to count."""
    counted = status(world, job).get("schedulingStats", {}).get("evictions", [])
    return {each["reason"]: each["count"] for each in counted}


def assignment(world, job):
    return eventually(lambda: status(world, job)["admission"]["podSetAssignments"][0])


def wait_counters(world, queue, pending, reserving, admitted):
    def match():
        found = world.manager.refresh(queue)["status"]
        assert (found["pendingWorkloads"], found["reservingWorkloads"], found["admittedWorkloads"]) == \
            (pending, reserving, admitted)
        return found

    return eventually(match, "the counters")


def amounts(queue_status, field, resource="cpu"):
    return next(each for each in queue_status[field][0]["resources"] if each["name"] == resource)


def outside_check(world):
    """An active AdmissionCheck that the test answers."""
    check = world.manager.create(
        kinds.ADMISSION_CHECK.new(world.name("check"), spec={"controllerName": "example.com/budget"}))
    world.manager.set_status(check, {"conditions": [{
        "type": "Active", "status": "True", "reason": "Active", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z"}]})
    return check["metadata"]["name"]


def answer_check(world, job, check, state, **fields):
    """As other controllers do: by server-side apply of their own entry alone."""
    workload = world.workload(job)
    world.wait_condition(workload, "QuotaReserved")
    entry = {"name": check, "state": state, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z", **fields}
    world.manager.request(
        "PATCH", kinds.path_of(workload, "status") + "?fieldManager=budget&force=true",
        kinds.WORKLOAD.new(workload["metadata"]["name"], world.ns, status={"admissionChecks": [entry]}),
        {"Content-Type": "application/apply-patch+yaml"})


def wait_seen(world, queue):
    """Until the manager has acted on this version of a queue's spec."""
    eventually(lambda: condition(world.manager.refresh(queue), "Active")["observedGeneration"]
               >= queue["metadata"]["generation"], "the manager to see the change")
