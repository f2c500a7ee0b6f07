"""kubectl-davit: kubectl's habits, the commands that show things, maintenance and doctor."""

import json
import os
import pty
import re
import select
import shutil
import subprocess

import pytest
import yaml

from harness import BIN, FOREVER, GPU, Script, eventually, kinds, run_program
from harness.views import READ_JOBS, failure, output, rows, spread_hyperjob, viewer, wait_read_api, wait_state

COMMANDS = ("jobs status why logs pods exec port-forward cp queues clusters ui join leave cordon uncordon drain doctor "
            "migrate completion").split()


@pytest.fixture
def world(world):
    wait_read_api(world)
    return world


def test_help_and_mistakes_need_no_cluster():
    overview = run_program("kubectl-davit", "--help")
    assert overview.returncode == 0
    assert re.fullmatch(r"kubectl-davit \d+\.\d+\.\d+\n", run_program("kubectl-davit", "--version").stdout)
    for command in COMMANDS:
        assert f"\n  {command} " in overview.stdout
        assert run_program("kubectl-davit", command, "-h").stdout.startswith(f"Usage: kubectl davit {command} ")
    for args, complaint in [(["jbos"], 'unknown command "jbos"'), (["why"], "why needs KIND/NAME"),
                            (["exec", "job/a", "sh"], "needs KIND/NAME -- COMMAND"), (["port-forward", "a"], "PORT"),
                            (["jobs", "-o", "xml"], 'not "xml"'), (["jobs", "--wach"], "unknown flag --wach"),
                            (["jobs", "extra"], 'unexpected argument "extra"'), (["jobs", "-n", "a/b"], '"a/b"'),
                            (["jobs", "--kubeconfig=/nonexistent"], "/nonexistent"), (["completion", "csh"], "csh")]:
        done = run_program("kubectl-davit", *args)
        assert (done.returncode, done.stdout) == (1, "") and done.stderr.startswith("error: "), args
        assert complaint in done.stderr


def complete_in_fish(line, **options):
    script = "kubectl-davit completion fish | source; complete --do-complete $argv"
    return subprocess.run(["fish", "--no-config", "-c", script, line], check=True, capture_output=True, text=True,
                          **options).stdout.strip()


def complete_in_zsh(line, **options):
    """zsh completes only on a terminal. After a Tab, Ctrl-T prints the last word."""
    (options["cwd"] / ".zshrc").write_text(
        "autoload -U compinit; compinit -uD; source <(kubectl-davit completion zsh); PS1='ready>'\n"
        'tell() { print "<<${${(z)BUFFER}[-1]}>>" }; zle -N tell; bindkey "^T" tell\n')
    ours, theirs = pty.openpty()
    with (os.fdopen(ours, "r+b", 0) as terminal,
          subprocess.Popen(["zsh", "-di"], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True,
                           **options) as shell):
        os.close(theirs)

        def expect(pattern):
            seen = b""
            while not (found := re.search(pattern, seen)):
                assert select.select([terminal], [], [], 30)[0], seen
                seen += terminal.read(4096)
            return found

        try:
            expect(b"ready>")
            terminal.write(f"{line}\t\x14".encode())
            return expect(b"<<(.*)>>")[1].decode()
        finally:
            shell.kill()


@pytest.mark.slow
@pytest.mark.parametrize("shell, complete", [("zsh", complete_in_zsh), ("fish", complete_in_fish)])
def test_other_shells_complete_commands_flags_values_and_files(shell, complete, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"hack/test --all installs {shell}")
    (tmp_path / "east.kubeconfig").touch()
    env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    for line, word in [("dr", "drain"), ("logs --fo", "--follow"), ("jobs -o y", "yaml"),
                       ("join east --worker-kubeconfig ea", "east.kubeconfig")]:
        assert complete(f"kubectl-davit {line}", env=env, cwd=tmp_path) == word


def test_lists_have_kubectl_s_forms(world, tmp_path):
    queue = world.queue([world.bare], quota={"cpu": 4, GPU: 8})
    empty = world.cli("jobs", "-n", world.ns)
    assert (empty.returncode, empty.stdout, empty.stderr) == (0, "", f"No resources found in {world.ns} namespace.\n")
    world.wait_copy(world.job(name="first", cpu="2500m", gpu=2))
    world.wait_pending(world.job(name="second", cpu=3), "cpu")

    jobs = rows(output(world, "-n", world.ns, "jobs", "-owide"))
    assert [[job[column] for column in ("QUEUE", "STATE", "POSITION", "WORKER")] for job in jobs.values()] == [
        [queue, "Starting", "-", "worker3"], [queue, "Pending", "1", "-"]]
    assert jobs["job/second"]["REQUESTS"] == "cpu=3" and "cpu" in jobs["job/second"]["MESSAGE"]
    assert rows(output(world, "jobs", "-A", "--state=pending"))[world.ns]["NAME"] == "job/second"
    assert output(world, "jobs", "-n", world.ns, "--worker=worker3", "-o", "name") == "job/first\n"
    assert "--state takes" in failure(world, "jobs", "--state=done")
    listed = json.loads(output(world, "jobs", "-n", world.ns, "-o", "json"))
    assert yaml.safe_load(output(world, "jobs", "-n", world.ns, "-o", "yaml")) == listed

    assert rows(output(world, "queues", "-n", world.ns))[queue] == {
        "NAME": queue, "CLUSTERQUEUE": queue, "STATE": "Active", "PENDING": "1", "ADMITTED": "1", "GPU-USED": "2/8",
        "CPU-USED": "2.5/4", "WORKERS": "worker3"}
    worker = rows(output(world, "clusters"))["worker3"]
    assert re.fullmatch(r"\d+s ago", worker.pop("REPORT"))
    assert worker == {"NAME": "worker3", "STATE": "Active", "GPU-FREE": "14/16", "CPU-FREE": "61.5/64", "JOBS": "1",
                      "GANGS": "-", "KINDS": "Job"}
    assert failure(world, "clusters", "absent") == 'error: worker "absent" not found\n'

    # Through kubectl, with KUBECONFIG, the context's namespace and an exec plugin.
    config = json.loads(world.manager.kubeconfig.read_text())
    api = "client.authentication.k8s.io/v1beta1"
    credential = json.dumps({"apiVersion": api, "kind": "ExecCredential", "status": {"token": world.manager.token}})
    config["users"][0]["user"] = {"exec": {"apiVersion": api, "command": "/bin/echo", "args": [credential]}}
    config["contexts"][0]["context"]["namespace"] = world.ns
    (tmp_path / "config").write_text(json.dumps(config))
    env = {"KUBECONFIG": str(tmp_path / "config"), "PATH": f"{tmp_path}:{BIN}:/bin", "TERM": "xterm"}

    def run(*argv, **options):
        return subprocess.run(argv, env=env, check=True, text=True, stdin=subprocess.DEVNULL,
                              **(options or {"capture_output": True})).stdout

    kubectl = world.manager.kubectl_argv()[0]
    assert run(kubectl, "davit", "jobs", "-o", "name") == "job/first\njob/second\n"

    def on_terminal():
        ours, theirs = pty.openpty()
        run(BIN / "kubectl-davit", "clusters", "worker3", stdout=theirs)
        os.close(theirs)
        with os.fdopen(ours, "rb", 0) as terminal:
            return terminal.read(4096)

    assert b"\033[32mActive\033[0m" in on_terminal()
    env["NO_COLOR"] = "1"
    assert b"\033" not in on_terminal()

    (tmp_path / "kubectl_complete-davit").write_text(output(world, "completion", "kubectl"))
    (tmp_path / "kubectl_complete-davit").chmod(0o755)
    assert run(kubectl, "__complete", "davit", "why", "job/s").split() == ["job/second", ":4"]
    for line, offers in [("dr", "drain"), ("drain ", "worker1 worker2 worker3"), ("logs --fo", "--follow"),
                         ("jobs -o y", "yaml"), ("status job/first ", ""), (f"-n {world.ns} logs job/f", "job/first")]:
        script = ('source <(kubectl-davit completion bash); COMP_LINE="kubectl-davit $0"; COMP_POINT=${#COMP_LINE}; '
                  '_kubectl_davit; echo "${COMPREPLY[*]}"')
        assert run("bash", "-c", script, line).strip() == offers, line


def test_why_gives_each_worker_s_obstacle_with_amounts_room_and_age(world):
    """Pending without a reason: the queue lacks quota, one worker lacks room and the other is unreachable."""
    queue = world.queue([world.worker1, world.bare], quota={"cpu": 100})
    world.davit.isolate(world.bare)
    world.davit.wait_active(world.bare, "False")
    user = viewer(world, READ_JOBS)

    def why(job):
        world.wait_pending(job, "worker1")
        headline, quota, table = output(world, "why", f"job/{job['metadata']['name']}", "-n", world.ns,
                                        user=user).split("\n\n")
        assert headline.startswith(f"job/{job['metadata']['name']} is Pending: ")
        return quota, rows(table)

    quota, workers = why(world.job(cpu=30, pods=4))
    assert f"position 1 in ClusterQueue {queue}" in quota and "120" in quota and "100" in quota
    assert (workers["worker1"]["CPU-FREE"], workers["worker1"]["GPU-FREE"]) == ("64/64", "16/16")
    assert "cpu" in workers["worker1"]["OBSTACLE"] and re.search(r"\d", workers["worker1"]["OBSTACLE"])
    assert workers["worker3"]["STATE"] == "Unreachable" and "reach" in workers["worker3"]["OBSTACLE"]
    assert all(re.fullmatch(r"\d+s ago", worker["REPORT"]) for worker in workers.values())

    world.job("nowhere", name="lost")
    eventually(lambda: 'LocalQueue "nowhere" does not exist' in output(world, "why", "lost", "-n", world.ns))
    world.job("", name="plain", suspend=True)
    assert "names no queue" in failure(world, "why", "jobs", "plain", "-n", world.ns)
    assert failure(world, "status", "Job/absent", "-n", world.ns) == \
        f"error: job/absent not found in namespace {world.ns}\n"

    report = world.cli("doctor", "-n", world.ns)
    assert report.returncode == 1
    assert re.search(r"FAIL +worker worker3: .*cannot be reached.*\n +Fix: .*join worker3 again", report.stdout)


def test_why_names_what_pods_are_stuck_on_and_status_shows_parts(world):
    queue = world.queue()
    stuck = world.job(name="stuck", script=Script(waiting="ImagePullBackOff"), pods=2)
    killed = world.job(name="killed", script=Script(seconds=0, exit_code=137, reason="OOMKilled"))
    hyperjob = spread_hyperjob(world, "wide", queue, Script(seconds=FOREVER))

    def problems(job):
        headline, _, table = output(world, "why", job["metadata"]["name"], "-n", world.ns).partition("\n\n")
        assert table, headline
        return rows(table.split("\n\n")[0])

    for job, reason, pods in ((stuck, "ImagePullBackOff", "2"), (killed, "OOMKilled", "1")):
        eventually(lambda: problems(job)[reason]["PODS"] == pods)
        world.wait_event(job, reason)
    assert re.search(r"State: +Starting\n.*ImagePullBackOff(.*\n)+Worker: +worker1\nPods: +2 live\n",
                     output(world, "status", "job/stuck", "-n", world.ns))

    def tree():
        parts = rows(output(world, "status", "hyperjob/wide", "-n", world.ns).split("\n\n")[1])
        return [(name, part["STATE"], part["WORKER"], part["PODS"]) for name, part in parts.items()]

    eventually(lambda: tree() == [("├─ wide-worker1-0", "Running", "worker1", "2 live"),
                                  ("└─ wide-worker2-0", "Running", "worker2", "2 live")])
    assert rows(output(world, "jobs", "-n", world.ns))["hyperjob/wide"]["WORKER"] == "worker1,worker2"
    [lost] = [copy for copy in world.copies(hyperjob) if copy.cluster is world.worker2]
    world.worker2.delete(lost.obj)

    def evictions():
        return rows(output(world, "status", "hyperjob/wide", "-n", world.ns).split("\n\n")[2])

    assert "worker2" in eventually(evictions)["wide-worker2-0 #1"]["OUTCOME"]
    eventually(lambda: [part[1] for part in tree()] == ["Running", "Running"])
    world.end_pods(world.pods(hyperjob))
    assert "2 of 2 parts completed" in wait_state(world, hyperjob, "Succeeded")["message"]


def test_cordon_drain_and_uncordon(world):
    world.queue([world.bare, world.worker1])
    first = world.job()
    world.wait_copy(first, world.bare)
    assert output(world, "cordon", "worker3") == "worker3 cordoned\n"
    eventually(lambda: rows(output(world, "clusters"))["worker3"]["STATE"] == "Cordoned")
    world.wait_copy(world.job(), world.worker1)
    assert [copy.cluster for copy in world.copies(first)] == [world.bare]

    assert output(world, "drain", "worker3").endswith("worker3 drained\n")
    assert world.bare.list(kinds.JOB, world.ns) == []
    world.wait_copy(first, world.worker1)
    assert "being drained" in output(world, "why", first["metadata"]["name"], "-n", world.ns)

    assert output(world, "uncordon", "worker3") == "worker3 uncordoned\n"
    eventually(lambda: rows(output(world, "clusters"))["worker3"]["STATE"] == "Active")
    world.wait_copy(world.job(), world.bare)
    assert 'there is no worker "absent"' in failure(world, "cordon", "absent")


def test_doctor_names_each_mend(world):
    queue = world.queue(world.workers)
    healthy = output(world, "doctor", "-n", world.ns)
    assert "FAIL" not in healthy and "it would be queued" in healthy and healthy.count("would take a Job") == 3
    assert world.manager.list(kinds.JOB, world.ns) == world.bare.list(kinds.JOB, world.ns) == []
    assert "you lack the right" in output(world, "doctor", "-n", world.ns, user=viewer(world))

    partial = world.namespace([world.manager, world.worker1, world.worker2])
    world.local_queue("fine", queue, partial)
    world.wait_condition(world.local_queue("broken", "absent", partial, wait=False), "Active", "False")
    report = world.cli("doctor", "-n", partial)
    assert (report.returncode, report.stderr) == (1, "error: 2 of the checks failed\n")
    assert re.search(f"worker3 lacks the namespace\n +Fix: .*onboard.*on worker3: kubectl create namespace {partial}\n",
                     report.stdout)
    assert re.search(f"FAIL +queue {partial}/broken: .*\n +Fix: .*clusterqueue absent", report.stdout)

    for selector, finding in [({"matchLabels": {"team": "a"}}, f"FAIL +queue .*{world.ns} does not match the "),
                              (None, "FAIL +queue .*has no namespaceSelector"),
                              ({"matchLabels": {"kubernetes.io/metadata.name": world.ns}}, "ok +queue .*: Active")]:
        world.manager.patch(kinds.CLUSTER_QUEUE.new(queue), {"spec": {"namespaceSelector": selector}})
        eventually(lambda: re.search(finding, world.cli("doctor", "-n", world.ns).stdout), finding)

    elsewhere = run_program("kubectl-davit", "doctor", f"--kubeconfig={world.bare.kubeconfig}")
    assert elsewhere.returncode == 1 and "kubectl apply --server-side -f deploy/crds" in elsewhere.stdout
    assert "does not serve davit.dev" in run_program("kubectl-davit", "jobs",
                                                     f"--kubeconfig={world.bare.kubeconfig}").stderr

    world.davit.stop()
    report = world.cli("doctor", "-n", world.ns, "--request-timeout=2s")
    joining = failure(world, "join", "worker3", f"--worker-kubeconfig={world.bare.kubeconfig}", "--queue=early",
                      "--request-timeout=2s", "--timeout=1s")
    world.davit.start()
    assert "gave up after 1s" in joining
    assert re.search("FAIL +manager: .*\n +Fix: see that its pods are ready", report.stdout)
    assert re.search("FAIL +a trial Job.*failed calling webhook", report.stdout)


def test_why_names_pods_that_cannot_be_scheduled(world):
    world.queue()
    near_nothing = {"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": "kubernetes.io/hostname"}
    job = world.job(name="lonely", pod={"affinity": {"podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [near_nothing]}}})
    world.wait_event(job, "Unschedulable", "affinity")
    assert "Unschedulable" in output(world, "why", "lonely", "-n", world.ns)
