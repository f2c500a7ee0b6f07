"""A release runs the jobs of stories.py while its CRDs, manager, agents and roles are upgraded in turn."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, eventually, kinds
from harness.cleanup import delete
from harness.hyperjobs import VOLCANO_JOB_CRD, wait_volcano
from harness.world import World
from localfleet.installation import DEPLOY
from release import RELEASES
from standing import differences, standing
from stories import STORIES, WITHOUT_AGENT, Step

# Davit holds back a write that a later one may make needless, for up to 3 s.
QUIET_S = 3.5
OPEN_METRICS = "--metrics-auth=false"  # The old role may not check tokens, and the test reads metrics.
FENCE_LEASE_S = 12


class Telling:
    """One story under way."""

    def __init__(self, stage, story):
        self.name = f"{story.tell.__name__} on {story.worker}"
        self.world, self.awaits, self.standing = World(stage), story.begins, None
        self._steps = story.tell(self.world, stage.fleet.clusters[story.worker])

    def go_on(self):
        try:
            self.awaits, self.standing = next(self._steps, None), None
        except Exception as error:
            raise AssertionError(f"{self.name}: {error}") from error

    def note_standing(self):
        """Whether it is as it was last noted."""
        before, self.standing = self.standing, standing(self.world)
        return before == self.standing

    def changes(self):
        return [f"{self.name}: {each}" for each in differences(self.standing, standing(self.world))]


class Upgrade:
    def __init__(self, world, stage, release):
        self.world, self.davit, self.stage, self.release = world, world.davit, stage, release
        self.workers = [*world.workers, world.manager]
        self.with_agent = [worker for worker in self.workers if worker.name != WITHOUT_AGENT]

    def install_release(self):
        """On clusters that hold nothing which today's programs stored or were granted."""
        world, davit, deploy = self.world, self.davit, self.release.deploy
        davit.register(world.manager)
        registrations = [obj for worker in self.workers for obj in davit.workers[worker]]
        for program in davit.programs.values():
            program.terminate()
            program.binaries = self.release.binaries
        self.stage.cleaner.force()
        world.crds.remove(world.manager, DEPLOY / "crds")
        world.crds.install(world.manager, deploy / "crds")
        world.crds.install(world.bare, VOLCANO_JOB_CRD)
        for cluster in self.workers:
            delete([(cluster, secret) for secret in cluster.list(kinds.SECRET, davit.namespace)])
            delete([(cluster, binding) for kind in (kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING)
                    for binding in cluster.list(kind)
                    if any(subject.get("namespace") == davit.namespace for subject in binding.get("subjects", []))])
            davit.grant(cluster, *(deploy / name for name in self.release.worker_roles))
        davit.grant(world.manager, *(deploy / name for name in self.release.manager_roles))
        for obj in registrations:
            world.manager.apply(obj)
        davit.restart(config={"waitForPodsReady": {"timeout": "3s", "requeuingStrategy": {"backoffBaseSeconds": 3600}}})
        for worker in self.with_agent:
            davit.start_agent(worker)
        for worker in self.with_agent:
            davit.wait_agent(worker)
        wait_volcano(world, [world.bare])

    def upgrade_crds(self):
        self.world.crds.install(self.world.manager, DEPLOY / "crds")

    def upgrade_manager(self):
        for replica in self.davit.replicas:
            replica.binaries = BIN
        self.davit.flags += (OPEN_METRICS,)
        self.davit.start()

    def run_timeouts_out(self):
        """What the defaults would do to a healthy job after half an hour shows within one short lease."""
        self.davit.restart("--start-deadline=5s", "--worker-lost-timeout=10s", f"--fence-lease={FENCE_LEASE_S}s",
                           OPEN_METRICS, config={"waitForPodsReady": {"timeout": "5s"}})
        self.wait_workers()
        time.sleep(FENCE_LEASE_S + 2)
        self.davit.restart(OPEN_METRICS)

    def upgrade_agents(self):
        for worker in self.with_agent:
            self.davit.agent(worker).binaries = BIN
            self.davit.start_agent(worker)
        for worker in self.with_agent:
            self.davit.wait_agent(worker)

    def upgrade_roles(self):
        self.davit.prepare_manager()
        for worker in self.workers:
            self.davit.prepare_worker(worker)

    def wait_workers(self):
        for worker in self.workers:
            self.davit.wait_active(worker)
            self.davit.wait_nodes(worker)

    def run_new_jobs(self):
        """Shows that this mix of versions works, and that the manager has acted on what it found."""
        world = self.world
        self.wait_workers()
        for job in [world.job(world.queue([worker]), seconds=0) for worker in (world.worker1, world.worker2)]:
            world.wait_condition(world.workload(job), "Finished", reason="Succeeded")

    def steps(self):
        return {Step.IMPATIENT_RELEASE: self.install_release, Step.RELEASE: self.davit.restart,
                Step.CRDS: self.upgrade_crds, Step.OUTAGE: self.davit.stop, Step.MANAGER: self.upgrade_manager,
                Step.TIMEOUTS: self.run_timeouts_out, Step.AGENTS: self.upgrade_agents, Step.ROLES: self.upgrade_roles}


@pytest.fixture(params=RELEASES, ids=lambda release: release.commit)
def upgrade(request, world, stage):
    request.param.build()
    current = Upgrade(world, stage, request.param)
    yield current
    for program in world.davit.programs.values():
        if program.binaries != BIN:
            program.terminate()
            program.binaries = BIN
    current.upgrade_roles()


def come_to_rest(tellings):
    def quiet():
        time.sleep(QUIET_S)
        moving = [telling.name for telling in tellings if not telling.note_standing()]
        assert not moving, moving
        return True

    for telling in tellings:
        telling.note_standing()
    eventually(quiet, "the stories to come to rest")


@pytest.mark.slow
def test_an_upgrade_restarts_no_pod_and_loses_nothing(upgrade, stage):
    tellings = [Telling(stage, story) for story in STORIES]
    for step, take in upgrade.steps().items():
        take()
        if step not in (Step.IMPATIENT_RELEASE, Step.OUTAGE):
            upgrade.run_new_jobs()
        changes = [change for telling in tellings if telling.standing for change in telling.changes()]
        assert not changes, f"after {step.value}:\n" + "\n".join(changes)
        due = [telling for telling in tellings if telling.awaits == step]
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(Telling.go_on, due))
        # What a story does during the outage is for the next manager to act on.
        if step != Step.OUTAGE and (resting := [telling for telling in due if telling.awaits]):
            come_to_rest(resting)
    assert not [telling.name for telling in tellings if telling.awaits]
