"""Davit places a one-pod job exactly when the worker's API server and kube-scheduler would run it."""

import collections

import pytest

from fit_cases.generate import generate
from fit_cases.trial import Trial
from harness.seeds import seeds

AT_ONCE = 150
SEEDS = seeds("DAVIT_FIT_SEEDS", AT_ONCE)


@pytest.mark.slow
@pytest.mark.parametrize("batch", [SEEDS[at:at + AT_ONCE] for at in range(0, len(SEEDS), AT_ONCE)],
                         ids=lambda batch: f"from-{batch[0]}")
def test_a_job_is_placed_exactly_when_its_pod_would_run(world, batch):
    cases, trial = [generate(seed) for seed in batch], Trial(world, world.worker1)
    trial.set_up(cases)
    jobs = [trial.submit(case) for case in cases]
    ours = [trial.by_davit(job) for job in jobs]
    refusals = [trial.refusal(case) for case in cases]
    for case, job, verdict, refusal in zip(cases, jobs, ours, refusals):
        if job and not verdict.runs:
            world.manager.delete(job)
        if not verdict.runs and not refusal:
            trial.run_directly(case)

    tally = collections.Counter()
    for case, job, verdict, refusal in zip(cases, jobs, ours, refusals):
        real = refusal or trial.by_scheduler(case, job if verdict.runs else None)
        if verdict.runs == real.runs:
            tally["run" if real.runs else "refused" if refusal else "unschedulable"] += 1
        elif real.runs and trial.preempted_an_ordinary_pod(case):
            tally["run only by preempting an ordinary Pod"] += 1
        else:
            tally["WRONGLY placed" if verdict.runs else "WRONGLY held"] += 1
            print(f"seed {case.seed}\n  Davit: {verdict}\n  worker: {real}\n  {case}")
    print(dict(tally))
    assert not tally["WRONGLY placed"] and not tally["WRONGLY held"], dict(tally)
    if len(batch) == AT_ONCE:
        assert tally["run"] and tally["refused"] and tally["unschedulable"]


def test_the_default_seeds_use_every_field():
    text = "".join(str(generate(seed)) for seed in range(1, AT_ONCE + 1))
    wanted = ['"In"', "NotIn", '"Exists"', "DoesNotExist", '"Gt"', '"Lt"', "matchFields", "NoExecute",
              "PreferNoSchedule", '"unschedulable": true', '"pods": 1,', "hugepages-2Mi", "dongle", '"Always"',
              "overhead", "defaultRequest", "maxLimitRequestRatio", '"type": "Pod"', "namespace_selector", "patient",
              "minus-five", "preemptionPolicy"]
    assert [each for each in wanted if each not in text] == []
