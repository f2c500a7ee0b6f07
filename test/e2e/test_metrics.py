"""The metrics of the manager and the agent, and the alert rules and dashboard that read them."""

import http.client
import json
import re
import subprocess
from pathlib import Path

from harness import GPU, ROOT, eventually, kinds, manifests
from localfleet.processes import free_port

MONITORING = ROOT / "deploy/monitoring"


def promtool(*args, stdin=None):
    done = subprocess.run(["promtool", *args], input=stdin, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]


def test_the_alerts_fire_and_the_dashboard_s_queries_parse(tmp_path):
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
    rules = [{"record": f"panel_{index}", "expr": query} for index, query in enumerate(dashboard_queries())]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", MONITORING / "alerts.yaml", tmp_path / "panels.yaml")


def test_metrics_follow_jobs_under_kueue_s_names(world):
    agent_port = free_port()
    world.davit.start_agent(world.bare, f"--listen=127.0.0.1:{agent_port}")
    cohort = world.name("cohort")
    queue = world.queue([world.bare], quota={"cpu": {"nominalQuota": 4, "borrowingLimit": "500m", "lendingLimit": 1}},
                        cohortName=cohort, preemption={"withinClusterQueue": "LowerPriority"})
    urgent = world.manager.create(kinds.WORKLOAD_PRIORITY_CLASS.new(world.name("urgent"), value=9))["metadata"]["name"]
    low = world.job(cpu=3, gpu=1)
    world.report(world.wait_copy(low), "Running")
    world.wait_condition(world.workload(low), "PodsReady")
    high = world.job(cpu="2500m", gpu=2, labels={"kueue.x-k8s.io/priority-class": urgent})
    world.wait_copy(high)

    def expect(value, name, /, **labels):
        eventually(lambda: world.davit.metric(name, **labels) == value, f"{name} {labels} to be {value}")

    own = {"cluster_queue": queue, "replica_role": "leader"}
    local = {"name": queue, "namespace": world.ns, "replica_role": "leader"}

    def expect_twins(value, series, **labels):
        expect(value, f"kueue_{series}", **own, **labels)
        expect(value, f"kueue_local_queue_{series}", **local, **labels)

    expect_twins(1, "pending_workloads", status="inadmissible")
    expect_twins(0, "pending_workloads", status="active")
    expect_twins(0, "finished_workloads")
    expect(1, "kueue_cluster_queue_status", status="active", **own)
    for name in ("reserving_active_workloads", "admitted_active_workloads"):
        expect_twins(1, name)
    for name, value in {"nominal_quota": 4, "borrowing_limit": 0.5, "lending_limit": 1, "resource_reservation": 2.5,
                        "resource_usage": 2.5}.items():
        expect(value, f"kueue_cluster_queue_{name}", resource="cpu", **own)
    expect(10 * 2 ** 40, "kueue_cluster_queue_nominal_quota", resource="memory", **own)
    for name in ("quota_reserved_workloads_total", "admitted_workloads_total"):
        expect_twins(2, name)
        expect_twins(1, name, priority_class=urgent)
    expect_twins(2, "admission_wait_time_seconds_count")
    expect(1, "kueue_local_queue_status", active="True", **local)
    expect(2.5, "kueue_local_queue_resource_usage", resource="cpu", **local)
    expect(1, "kueue_cluster_queue_info", parent_cohort=cohort, root_cohort=cohort, **own)
    for name, value in {"quota": 1, "resource_reservations": 2.5}.items():
        expect(value, f"kueue_cohort_subtree_{name}", cohort=cohort, resource="cpu")
    for name, value in {"admitted_active_workloads": 1, "admitted_workloads_total": 2}.items():
        expect(value, f"kueue_cohort_subtree_{name}", cohort=cohort)
    expect(1, "kueue_admission_wait_time_seconds_count", priority_class=urgent, **own)
    expect(1, "kueue_ready_wait_time_seconds_count", **own)
    expect_twins(1, "evicted_workloads_total", reason="Preempted")
    expect(1, "kueue_preempted_workloads_total", preempting_cluster_queue=queue, reason="InClusterQueue")
    for name in ("admitted", "dispatched"):
        expect(2, f"multikueue_workloads_{name}_total", cluster="worker3", **own)
    expect(1, "davit_worker_state", cluster="worker3", state="Active")
    expect(1, "davit_worker_workloads", cluster="worker3")
    expect(16, "davit_worker_allocatable", cluster="worker3", resource=GPU)
    expect(14, "davit_worker_free", cluster="worker3", resource=GPU)
    world.finish(high)
    expect_twins(1, "finished_workloads_total")
    expect_twins(1, "execution_time_seconds_count")
    expect_twins(1, "finished_workloads")

    world.davit.wait_agent(world.bare)
    agent = http.client.HTTPConnection("127.0.0.1", agent_port)
    agent.request("GET", "/metrics")
    pages = [world.davit.client(token=world.manager.token).request("GET", "/metrics").text,
             agent.getresponse().read().decode()]
    agent.close()
    for page in pages:
        promtool("check", "metrics", stdin=page)
    served = set(re.findall(r"^\w+", pages[0], re.MULTILINE))
    alerts = [rule["expr"] for rule in manifests.load(MONITORING / "alerts.yaml")[0]["groups"][0]["rules"]]
    assert set(re.findall(r"\b(?:davit|kueue)_\w+", " ".join(alerts + dashboard_queries()))) <= served
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in re.findall(r"^# TYPE (\w+)", "".join(pages), re.MULTILINE) if name not in documented] == []

    world.manager.delete(low)
    world.manager.delete(high)
    expect_twins(0, "finished_workloads")
    world.manager.delete(kinds.LOCAL_QUEUE.new(queue, world.ns))
    expect(None, "kueue_local_queue_admitted_workloads_total", **local)
    world.manager.delete(kinds.CLUSTER_QUEUE.new(queue))
    expect(None, "kueue_admitted_workloads_total", **own)
