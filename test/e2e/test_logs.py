"""Logs through the manager: during a run, after a failure, for whom, and at the reader's pace."""

import contextlib
import http.client
import re
import subprocess

import pytest

from harness import BIN, FOREVER, Script, consistently, eventually, kinds, pod_template
from harness.program import SANITIZER_ENV
from harness.views import JOB_VIEW, READ_JOBS, failure, output, spread_hyperjob, viewer, wait_read_api, wait_state

HELLO = Script(seconds=FOREVER, log="one\nhello from $(POD) on $(CLUSTER)\n")


@pytest.fixture(autouse=True)
def read_api(world):
    wait_read_api(world)


@contextlib.contextmanager
def following(world, job, directory, *flags):
    """Yields the process, and a function that gives what it has printed."""
    path = directory / "".join(["printed", *flags])
    with open(path, "w") as printed, subprocess.Popen(
            [BIN / "kubectl-davit", "logs", "-f", job, "-n", world.ns, *flags,
             f"--kubeconfig={world.manager.kubeconfig}"],
            stdout=printed, stderr=printed, env=SANITIZER_ENV) as process:
        try:
            yield process, path.read_text
        finally:
            process.kill()


def log_path(world, job, pod):
    return (JOB_VIEW.path(world.ns, f"job.{job['metadata']['name']}")
            + f"/log?worker={pod.cluster.name}&pod={pod.obj['metadata']['name']}")


def test_a_user_of_the_manager_alone_reads_the_logs_of_their_jobs_and_no_others(world):
    world.queue([world.worker1])
    job, other = world.job(name="mine", script=HELLO), world.job(name="other", script=HELLO)
    bystander = world.worker1.create(kinds.POD.new("bystander", world.ns, spec=pod_template()["spec"]))
    user = viewer(world, {**READ_JOBS, "resourceNames": ["mine"]})
    stranger = viewer(world, READ_JOBS, namespace=world.namespace())
    for each in (job, other):
        world.wait_running(each)
    [pod], [other_pod] = world.pods(job), world.pods(other)
    name = pod.obj["metadata"]["name"]
    lines = f"[worker1/{name}/main] one\n[worker1/{name}/main] hello from {name} on worker1\n"

    def logs(*args):
        return output(world, "logs", "job/mine", "-n", world.ns, *args, user=user)

    assert logs() == lines
    assert logs("--prefix=false", "--tail=1") == f"hello from {name} on worker1\n"
    stamped = logs("--timestamps")
    assert re.subn(r"(?<=\] )\d{4}-\d\d-\d\dT[\d:.]+Z ", "", stamped) == (lines, 2)
    assert logs("--since=1h") == lines
    eventually(lambda: logs("--since=1s") == "", "the lines to grow old")
    for choice in ("--container=absent", "--previous"):
        assert "no logs that match" in failure(world, "logs", "job/mine", "-n", world.ns, choice)
    assert "cannot get Job" in failure(world, "logs", "job/other", "-n", world.ns, user=user)
    assert "forbidden" in failure(world, "logs", "job/mine", "-n", world.ns, user=stranger)
    assert user.client.send("GET", log_path(world, other, other_pod)).status == 403
    for wrong in (other_pod.obj, bystander):
        assert user.client.send("GET", log_path(world, job, pod).replace(name, wrong["metadata"]["name"])).status == 404

    world.finish(job, exit_code=1)
    wait_state(world, job, "Failed")
    assert logs() == lines
    world.finish(other)
    wait_state(world, other, "Succeeded")
    assert output(world, "logs", "job/other", "-n", world.ns, "--tail=1")
    other_pod.cluster.delete(other_pod.obj)
    eventually(lambda: not world.pods(other))
    assert "--keep-succeeded" in failure(world, "logs", "job/other", "-n", world.ns)


def test_follow_waits_for_the_job_covers_every_part_and_ends_with_it(world, tmp_path):
    queue = world.queue(stopPolicy="Hold", wait=False)
    hyperjob = spread_hyperjob(world, "wide", queue, HELLO)
    wait_state(world, hyperjob, "Pending")
    with following(world, "hyperjob/wide", tmp_path) as (process, printed):
        eventually(lambda: "it has not started" in printed())
        world.manager.patch(kinds.CLUSTER_QUEUE.new(queue), {"spec": {"stopPolicy": "None"}})
        eventually(lambda: printed().count("hello") == 4)
        pods = world.pods(hyperjob)
        part = output(world, "logs", "hyperjob/wide", "-n", world.ns, "--part=wide-worker2-0")
        assert (part.count("on worker2"), part.count("on worker1")) == (2, 0)
        pods[0].cluster.annotate(pods[0].obj, {"simulated.davit.dev/log": HELLO.log + "later\n"})
        eventually(lambda: "] later\n" in printed())
        world.end_pods(pods)
        assert process.wait(30) == 0, printed()
    for pod in pods:
        name, worker = pod.obj["metadata"]["name"], pod.cluster.name
        assert printed().count(f"[{worker}/{name}/main] hello from {name} on {worker}\n") == 1


def test_follow_resumes_after_a_cut_and_a_restart_without_repeating_or_losing_a_line(world, tmp_path):
    world.queue([world.worker1])
    proxy = world.davit.proxy_worker(world.worker1)
    job = world.job(name="long", script=Script(seconds=FOREVER, log="#old\n#same\n#same\n"))
    world.wait_running(job)
    [pod] = world.pods(job)

    def write(log, restarts=0):
        pod.cluster.annotate(pod.obj, Script(seconds=FOREVER, log=log, restarts=restarts).annotations())

    def lines(printed):
        return " ".join(re.findall(r"#(\w+)$", printed(), re.MULTILINE))

    def follows():
        return sum("follow" in request.query for request in proxy.requests if request.status)

    with (following(world, "long", tmp_path) as (everything, all_printed),
          following(world, "long", tmp_path, "--tail=0", "--timestamps") as (news, new_printed),
          following(world, "long", tmp_path, "--retry-for=0", "--request-timeout=2s") as (impatient, complaint)):
        eventually(lambda: follows() == 3 and lines(all_printed) == "old same same")
        proxy.cut()
        eventually(lambda: all("trying again" in printed() for printed in (all_printed, new_printed)))
        write("#old\n#same\n#same\n#same\n")
        proxy.heal()
        eventually(lambda: (lines(all_printed), lines(new_printed)) == ("old same same same", "same"))

        # When a kubelet restarts, its streams end as if the containers had.
        eventually(lambda: "resumed" in complaint())
        before = follows()
        for stream in proxy.streams.copy():
            if "follow" in stream.request.query:
                stream.chunks.put(b"")
        eventually(lambda: follows() == before + 3)

        world.davit.stop()
        write("#old\n#same\n#same\n#same\n#crash\n")
        write("#again\n", restarts=1)
        assert impatient.wait(30) == 1 and "--retry-for" in complaint()
        world.davit.start()
        eventually(lambda: lines(all_printed).endswith("again") and lines(new_printed).endswith("again"))
        assert output(world, "logs", "long", "-n", world.ns, "-p", "--tail=1", "--prefix=false") == "#crash\n"
        world.finish(job)
        assert (everything.wait(30), news.wait(30)) == (0, 0), all_printed() + new_printed()
    assert (lines(all_printed), lines(new_printed)) == ("old same same same crash again", "same crash again")
    assert "Z #" not in all_printed() and new_printed().count("Z #") == 3


@pytest.mark.slow
def test_followed_logs_up_to_the_limit_leave_the_user_s_other_requests_alone(world, tmp_path):
    world.queue([world.worker1])
    containers = [{"name": f"c{index}", "image": "localhost/simulated"} for index in range(49)]
    job = world.job(name="many", script=HELLO, pods=2, pod={"containers": containers})
    world.wait_running(job, 2)
    with following(world, "many", tmp_path, "--max-log-requests=200") as (_, printed):
        eventually(lambda: printed().count("hello") == 96)
        assert "one user may follow 96 at once" in printed() and "raise" not in printed()
        refused = world.manager.send("GET", log_path(world, job, world.pods(job)[0]) + "&container=c48&follow=true")
        assert refused.status == 429 and "follow fewer" in refused.text
        assert "job/many" in output(world, "jobs", "-n", world.ns)
        assert "hello" in output(world, "logs", "many", "-n", world.ns, "-c", "c48")
    with following(world, "many", tmp_path, "--max-log-requests=1") as (_, printed):
        eventually(lambda: "raise --max-log-requests, up to 96" in printed())


@pytest.mark.slow
def test_a_slow_reader_holds_back_the_worker_and_does_not_grow_the_manager(world, without_quarantine):
    line, repeats = "x" * 1023 + "\n", 64 * 1024
    world.queue([world.worker1])
    job = world.job(script=Script(seconds=FOREVER, log=line, log_repeat=repeats))
    world.wait_running(job)
    manager = world.davit.replicas[0]
    before = manager.resident()
    with contextlib.closing(world.manager.connect()) as connection:
        connection.request("GET", log_path(world, job, world.pods(job)[0]), headers=world.manager.headers)
        response = connection.getresponse()
        assert response.read(len(line)) == line.encode()
        consistently(lambda: manager.resident() - before < 16 << 20, "the manager to stay small", seconds=2)
        assert world.manager.answers(JOB_VIEW.path(world.ns))
        assert len(response.read()) == len(line) * (repeats - 1)


def test_a_stream_is_cut_when_its_worker_or_the_manager_goes(world):
    world.queue([world.worker1])
    job = world.job(script=HELLO)
    world.wait_running(job)
    path = log_path(world, job, world.pods(job)[0]) + "&follow=true"
    for interrupt in (lambda: world.davit.proxy_worker(world.worker1), world.davit.stop):
        eventually(lambda: world.manager.answers(path.removesuffix("&follow=true")))
        with contextlib.closing(world.manager.connect()) as connection:
            connection.request("GET", path, headers=world.manager.headers)
            response = connection.getresponse()
            assert response.readline() == b"one\n"
            interrupt()
            with pytest.raises(http.client.IncompleteRead):
                response.read()
    world.davit.start()


@pytest.mark.davit("--keep-succeeded=8s")
@pytest.mark.slow
def test_a_succeeded_copy_is_kept_for_the_set_time(world):
    world.queue()
    job = world.job(name="done", script=Script(seconds=0, log="the answer\n"))
    world.wait_condition(world.workload(job), "Finished", reason="Succeeded")
    assert "the answer" in output(world, "logs", "done", "-n", world.ns)
    world.wait_gone(job)
