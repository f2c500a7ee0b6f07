"""Clusters that are restored from real etcd snapshots, or rebuilt, under a running Davit."""

import pytest

from harness import FOREVER, Script, condition, eventually, kinds, manifests, objects
from harness import backups
from harness.davit import Davit
from harness.hyperjobs import replicated, task, torch
from harness.ledger import ATTEMPT
from harness.pods import pod_manifest, wait_phase
from harness.world import Copy, World
from localfleet.cluster import GPU, ClusterSpec
from localfleet.fleet import Fleet
from localfleet.installation import own_crds
from localfleet.waiting import consistently

pytestmark = pytest.mark.slow

QUEUE = "main"


class Site:
    """A manager with an etcd of its own, and two workers. Only `east` runs pods."""

    def __init__(self, managing, working, directory):
        self.managing, self.working = managing, working
        self.manager, (self.east, self.west) = managing.manager, working.clusters.values()
        self.ns = ""
        for worker in self.east, self.west:
            worker.add_node("node", gpu=64, labels={"pool": "second"})
        manifests.install_crds(self.manager, own_crds())
        self.davit = Davit(self.manager, directory)
        self.davit.restart()
        self.davit.register(self.east)
        self.davit.register(self.west, agent=False)

    def enter(self, namespace):
        self.ns = namespace
        for cluster in self.manager, self.east, self.west:
            cluster.add_namespace(namespace)

    def queue(self, name, workers, **spec):
        """Its first flavor suits no node."""
        for pool in "first", "second":
            self.manager.apply(kinds.RESOURCE_FLAVOR.new(pool, spec={"nodeLabels": {"pool": pool}}))
        whole = f"{self.ns}-{name}"
        for obj in objects.dispatch_check(whole, [worker.name for worker in workers]):
            self.manager.create(obj)
        quota = {"cpu": 100, GPU: 64}
        self.manager.create(kinds.LOCAL_QUEUE.new(name, self.ns, spec={"clusterQueue": whole}))
        return self.manager.create(objects.cluster_queue(whole, {"first": quota, "second": quota}, [whole], **spec))

    def submit(self, name, seconds=FOREVER, queue=QUEUE, args=()):
        template = objects.pod_template(Script(seconds=seconds), cpu=1)
        template["spec"]["containers"][0]["args"] = list(args)
        return self.manager.create(objects.job(name, self.ns, queue, template))

    def submit_group(self):
        spec = {"replicatedJobs": [replicated(task(gpu=1), replicas=2)], "plugins": torch()}
        return self.manager.create(
            kinds.HYPER_JOB.new("group", self.ns, labels={objects.QUEUE_LABEL: QUEUE}, spec=spec))

    def workloads(self, name):
        return [each for each in self.manager.list(kinds.WORKLOAD, self.ns)
                if each["metadata"]["ownerReferences"][0]["name"] == name]

    def wait(self, name, state, kind=kinds.JOB, timeout=60):
        eventually(lambda: condition(self.manager.get(kind, name, self.ns), state, "True"), f"{name} to be {state}",
                   timeout)

    def wait_ready(self, name, count=1):
        eventually(lambda: sum(bool(condition(each, "PodsReady", "True")) for each in self.workloads(name)) == count,
                   f"{name} to run", 60)

    def wait_held(self, name, message):
        eventually(lambda: message in condition(self.workloads(name)[0], "QuotaReserved", "False")["message"],
                   f"{name} to wait with: {message}", 60)

    def copies(self):
        return {(worker.name, job["metadata"]["name"]): job["metadata"]["uid"]
                for worker in (self.east, self.west) for job in worker.list(kinds.JOB, self.ns)}

    def end_pods(self, prefix=""):
        World.end_pods(Copy(self.east, pod) for pod in self.east.list(kinds.POD, self.ns)
                       if pod["metadata"]["name"].startswith(prefix))


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    def bare(name):
        return ClusterSpec(name, controllers=False, scheduler=False)

    with Fleet.start([bare("manager")]) as managing, Fleet.start([ClusterSpec("east"), bare("west")]) as working:
        site = Site(managing, working, tmp_path_factory.mktemp("davit"))
        yield site
        site.davit.close()
        assert not site.davit.take_faults()


@pytest.fixture
def site(shared_site, tmp_path):
    shared_site.enter(tmp_path.name.replace("_", "-"))
    yield shared_site
    print(shared_site.davit.replicas[0].tail(60))


def test_a_restored_manager_runs_no_job_again(site, tmp_path):
    manager = site.manager
    queue = site.queue(QUEUE, [site.west, site.east], stopPolicy="Hold")
    site.submit("ends", seconds=0), site.submit("runs"), site.submit("moves"), site.submit_group()
    eventually(lambda: len(manager.list(kinds.WORKLOAD, site.ns)) == 5)
    site.davit.stop()
    manager.patch(queue, {"spec": {"stopPolicy": "None"}})
    snapshot = backups.save(site.managing, tmp_path / "snapshot")

    # What the snapshot lacks. Its jobs would go to west, which is first and has room.
    manager.annotate(site.davit.cluster_object(site.west), {"davit.dev/state": "Cordoned"})
    site.davit.start()
    site.submit("later"), site.submit("later-ends", seconds=0), site.submit("changed", args=["old"])
    site.wait_ready("moves")
    site.east.delete(site.east.get(kinds.JOB, "moves", site.ns), propagationPolicy="Background")
    eventually(lambda: site.east.get(kinds.JOB, "moves", site.ns)["metadata"]["labels"][ATTEMPT].endswith("-1"))
    for name in "runs", "moves", "later", "changed":
        site.wait_ready(name)
    site.wait_ready("group", 2)
    site.wait("ends", "Complete"), site.wait("later-ends", "Complete")
    site.end_pods("group-train-0")
    eventually(lambda: any(condition(each, "Finished", "True") for each in site.workloads("group")))
    copies, process = site.copies(), site.davit.replicas[0].pid

    backups.restore(site.managing, snapshot)
    site.wait("ends", "Complete")
    site.wait_ready("runs"), site.wait_ready("moves")
    eventually(lambda: site.davit.metric("davit_worker_unclaimed_copies", cluster="east") == 2)
    consistently(lambda: site.copies() == copies, seconds=4)

    site.submit("later"), site.submit("later-ends", seconds=0), site.submit("changed", args=["new"])
    site.wait_ready("later"), site.wait("later-ends", "Complete")
    site.wait_held("changed", "does other work")
    [assignment] = site.workloads("later")[0]["status"]["admission"]["podSetAssignments"]
    assert (assignment["flavors"], assignment["resourceUsage"]) == ({"cpu": "second"}, {"cpu": "1"})
    site.end_pods()
    for name in "runs", "moves", "later":
        site.wait(name, "Complete")
    site.wait("group", "Completed", kinds.HYPER_JOB)
    eventually(lambda: condition(site.workloads("changed")[0], "Admitted", "True"), "the changed job to start afresh")
    after = site.copies()
    for each in copies, after:
        each.pop(("east", "changed"), None), each.pop(("west", "changed"), None)
    assert after == copies

    site.queue("new", [site.east])
    site.submit("new", seconds=0, queue="new")
    site.wait("new", "Complete")
    assert site.davit.replicas[0].pid == process


def test_the_limit_on_kept_copies_spares_a_result_that_a_restore_lost(site, tmp_path):
    site.davit.restart("--max-kept-copies=1")
    site.queue(QUEUE, [site.east])
    snapshot = backups.save(site.managing, tmp_path / "snapshot")
    site.submit("lost", seconds=0), site.submit("runs")
    site.wait("lost", "Complete"), site.wait_ready("runs")
    copies = site.copies()

    backups.restore(site.managing, snapshot)
    eventually(lambda: site.davit.metric("davit_worker_unclaimed_copies", cluster="east") == 1)
    for name in "first", "second":
        site.submit(name, seconds=0)
        site.wait(name, "Complete")
    eventually(lambda: len(site.copies()) == 3, "one of the new copies to go")
    assert copies.items() <= site.copies().items()
    site.end_pods()
    site.davit.restart()


def test_a_restored_worker_is_followed_again(site, tmp_path):
    site.queue(QUEUE, [site.east])
    site.submit("older")
    site.wait_ready("older")
    snapshot = backups.save(site.working, tmp_path / "snapshot")
    site.submit("newer")
    site.wait_ready("newer")
    copy = site.east.get(kinds.JOB, "older", site.ns)
    for revision in range(400):  # More than the restored cluster makes up for before the job ends.
        site.east.annotate(copy, {"revision": str(revision)})
    lost, agent = site.copies(), site.davit.agent(site.east).pid

    backups.restore(site.working, snapshot)
    eventually(lambda: site.copies()["east", "newer"] != lost["east", "newer"], "the lost job to start again", 60)
    site.wait_ready("newer")
    eventually(lambda: len(site.east.list(kinds.POD, site.ns)) == 2)
    site.end_pods()
    site.wait("older", "Complete"), site.wait("newer", "Complete")
    assert site.copies()["east", "older"] == lost["east", "older"]
    site.davit.wait_agent(site.east)
    assert site.davit.agent(site.east).pid == agent


def test_a_rebuilt_manager_asks_for_its_origin_and_then_takes_its_jobs_over(site):
    def submit_all():
        site.queue(QUEUE, [site.east])
        site.submit("ends", seconds=0), site.submit("runs"), site.submit_group()
        for name, group in ("lone", None), *((rank, ("ranks", 2)) for rank in ranks):
            site.manager.create(pod_manifest(site, QUEUE, name, group=group))
        ranks.reverse()

    def copied_pods():
        for name in "lone", *ranks:
            wait_phase(site.manager, kinds.POD.new(name, site.ns), "Running")
        return {pod["metadata"]["uid"] for pod in site.east.list(kinds.POD, site.ns)}

    ranks = ["rank-a", "rank-b"]
    submit_all()
    site.wait("ends", "Complete"), site.wait_ready("runs"), site.wait_ready("group", 2)
    copies, pods, davit = site.copies(), copied_pods(), site.davit

    davit.stop()
    backups.rebuild(site.managing)
    for kubeconfig in davit.directory.glob("*@manager-*"):
        kubeconfig.unlink()
    manifests.install_crds(site.manager, own_crds())
    davit.prepare_manager()
    site.manager.add_namespace(site.ns)
    davit.start()
    for worker in site.east, site.west:
        davit.register(worker, agent=False)
    submit_all()
    site.wait_held("runs", f"set multiKueue.origin to {davit.origin}")

    davit.restart(config={"multiKueue": {"origin": davit.origin}})
    site.wait("ends", "Complete"), site.wait_ready("runs"), site.wait_ready("group", 2)
    assert copied_pods() == pods
    site.end_pods()
    site.wait("runs", "Complete"), site.wait("group", "Completed", kinds.HYPER_JOB)
    assert site.copies() == copies
