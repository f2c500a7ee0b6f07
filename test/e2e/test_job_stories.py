"""A batch Job ends through Davit as it does on a worker, is never evicted, and is charged for every live Pod."""

import collections
import concurrent.futures
import contextlib

import pytest

from job_stories.generate import story
from job_stories.history import History
from job_stories.model import COUNTED, FAILS_INDEX, FAILS_JOB, IGNORED, PLAIN_FAILURE
from job_stories.seeds import seeds
from job_stories.trial import Trial

TIMEOUT_SECONDS = 20
DEFAULT_SEEDS = AT_ONCE = 48


@pytest.mark.slow
@pytest.mark.davit(f"--start-deadline={TIMEOUT_SECONDS}s",
                   config={"waitForPodsReady": {"timeout": f"{TIMEOUT_SECONDS}s"}})
def test_a_job_ends_through_davit_as_it_does_on_the_worker(world):
    stories, worker = [story(seed) for seed in seeds(DEFAULT_SEEDS)], world.worker1
    world.nodes(worker, {"cpu": 10000, "pods": 10000})
    queue = world.queue([worker], quota={"cpu": 10000})
    failed, kinds_of_fault = [], collections.Counter()
    with (contextlib.closing(Trial(world, worker, queue, TIMEOUT_SECONDS)) as trial,
          concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool):
        for each, faults in zip(stories, pool.map(trial.faults, stories)):
            print("\n  ".join([str(each), *faults]) if faults else f"seed {each.seed} passed", flush=True)
            failed += [each.seed] * bool(faults)
            kinds_of_fault.update({fault.partition(":")[0] for fault in faults})
    if failed:
        pytest.fail(f"{len(failed)} of {len(stories)} seeds failed: {failed}, {dict(kinds_of_fault)}", pytrace=False)


def test_the_default_seeds_use_every_field_and_every_kind_of_move():
    text = "".join(str(story(seed)) for seed in range(1, DEFAULT_SEEDS + 1))
    wanted = ['"Indexed"', "NonIndexed", "OnFailure", "backoffLimitPerIndex", "maxFailedIndexes", "successPolicy",
              '"Failed"', "TerminatingOrFailed", "ttlSecondsAfterFinished", '"parallelism": 0', "'parallelism': 0",
              "'completions'", "'activeDeadlineSeconds'", "'backoffLimit'", "Disrupt(",
              *(f"code={code})" for code in (0, PLAIN_FAILURE, IGNORED, FAILS_JOB, FAILS_INDEX, COUNTED))]
    assert [each for each in wanted if each not in text] == []


@pytest.mark.parametrize("freed_at, uncharged", [(3, True), (5, False)])
def test_quota_that_is_freed_before_its_pod_ends_is_noticed_in_any_order_of_arrival(freed_at, uncharged):
    def version(revision, **rest):
        return {"metadata": {"uid": "one", "resourceVersion": str(revision)}, **rest}

    history = History()
    history.see_pod(version(2, status={"phase": "Running"}), False)
    history.see_pod(version(4, status={"phase": "Failed"}), False)
    history.see_workload(version(1, status={"admission": {"podSetAssignments": [{"count": 1}]}}), False)
    history.see_workload(version(freed_at), False)
    assert bool(history.first_uncharged(set())) == uncharged
