"""The cost model against a made-up machine, whose true costs are known."""

from dataclasses import replace

import numpy as np
import pytest

from explore import load_space
from explore.forecasting.measurements import workload_of
from measure.cost_model import (
    CostModel,
    Measurement,
    TimedWork,
    WorkCount,
    choose_probes,
    cross_validate,
)
from measure.node import this_node
from tests.helpers import ROOT

SPACE = ROOT / "benchmarks" / "hive-costs.yaml"
# Far from the reference core in speed, and unlike it in what is dear.
SLOWNESS = {"flops": 9, "layers": 3, "batches": 4, "positions": 7}
WATTS = {"train": 30}


def workloads(**overrides):
    space = load_space(SPACE, overrides)
    return [workload_of(space.job(run), this_node()) for run in space]


def measure(workload, rng, share=1.0, speed=1.0, session=1):
    """Returns the measurement of an attempt that did this share of its work."""
    slowdown, timings = rng.lognormal(0, 0.05) / speed, []
    for load in workload.loads:
        rate = sum(SLOWNESS.get(cause, 5) * seconds for cause, seconds in load.demands.items())
        rate *= 1.1 if load.rate_traits.get("board") == "hybrid" else 1
        work = share * load.units * (0.93 if load.is_budgeted else 1)
        seconds = work * rate * slowdown * rng.lognormal(0, 0.03)
        timings.append(TimedWork(load, work, seconds, seconds * WATTS.get(load.phase, 10)))
    counts = [WorkCount(timing.load, timing.work) for timing in timings] * (share == 1)
    return Measurement(timings, counts, session, completed=workload if share == 1 else None)


def interval(measurements, wanted):
    return np.quantile(CostModel(measurements).predict(wanted).total.sum(0), [0.05, 0.5, 0.95])


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    return [measure(workload, rng) for workload in workloads()]


@pytest.mark.slow
def test_small_pilots_forecast_the_total_where_mean_times_count_does_not(study):
    rng, truth = np.random.default_rng(1), sum(each.seconds for each in study)
    pilots = [[study[at] for at in rng.choice(len(study), 6, replace=False)] for _ in range(12)]
    found = np.array([interval(pilot, workloads()) for pilot in pilots]) / truth
    naive = np.array([np.mean([each.seconds for each in pilot]) for pilot in pilots]) * len(study)
    assert np.median(abs(found[:, 1] - 1)) < 0.05 < 0.15 < np.median(abs(naive / truth - 1))
    assert np.sum((found[:, 0] < 1) & (found[:, 2] > 1)) >= 10
    assert np.median(found[:, 2] - found[:, 0]) < 0.4


def test_trials_cut_short_inform_the_rates_and_leave_the_total_alone(study):
    rng, truth = np.random.default_rng(2), sum(each.seconds for each in study)
    cut_short = [measure(workload, rng, share=0.2) for workload in workloads()]
    before, after = (interval(study[:2] + more, workloads()) for more in ([], cut_short))
    assert after[1] == pytest.approx(truth, rel=0.04)
    assert after[2] - after[0] < 0.8 * (before[2] - before[0])


def test_the_further_from_the_measurements_the_wider_the_interval(study):
    widths, rng = [], np.random.default_rng(3)
    for overrides in ({}, {"filters": 512, "budget.iterations": 100}, {"max_plies": 400}):
        wanted = workloads(**overrides)
        low, _, high = interval(study, wanted)
        assert low < sum(measure(each, rng).seconds for each in wanted) < high
        widths.append(high / low)
    assert widths[0] * 1.1 < min(widths[1:])


def test_a_machine_that_changed_speed_between_sessions_gets_wider_intervals():
    def width(speeds):
        rng = np.random.default_rng(4)
        turns = enumerate(workloads())
        made = [measure(w, rng, speed=speeds[n % 5], session=n % 5) for n, w in turns]
        low, _, high = interval(made, workloads())
        return np.log(high / low)

    assert width([1, 1.3, 0.8, 1.2, 0.75]) > 3 * width([1] * 5)


def test_a_time_budget_is_a_limit_or_is_filled(study):
    model, (small, *_) = CostModel(study), workloads(filters=8, depth=2, simulations=8, episodes=12)
    free = model.predict([small]).seconds

    def training(**limit):
        seconds = model.predict([small._replace(**limit)]).seconds
        assert seconds["evaluate"] == pytest.approx(free["evaluate"])
        return seconds["self_play"] + seconds["train"]

    assert training(time_limit=0.1) == pytest.approx(0.1)
    assert training(time_limit=99) == pytest.approx(free["self_play"] + free["train"])
    assert training(time_limit=99, fills_time=True) == pytest.approx(99)


def test_each_phase_has_its_own_power_and_unknown_power_stays_unknown(study):
    model = CostModel(study[:5])
    assert (model.watts("train"), model.watts("self_play")) == (
        pytest.approx(30),
        pytest.approx(10),
    )
    assert 10 < np.median(model.watts("gate")) < 30
    unmetered = replace(study[0], timings=[t._replace(joules=None) for t in study[0].timings])
    assert CostModel([unmetered]).watts("train") is None


def test_the_held_out_error_is_of_trials_that_the_fit_has_not_seen(study):
    usual = cross_validate(study[:20])
    assert (usual.of, usual.tested) == ("trials", 20)
    assert 0.01 < usual.median_error < 0.08
    slow = measure(study[0].completed, np.random.default_rng(5), speed=0.5)
    assert cross_validate([study[0], slow]).largest_error == pytest.approx(1, abs=0.3)
    assert cross_validate(study[:1]) is None


def test_probes_go_where_the_total_is_uncertain(study):
    wanted = workloads(filters=[8, 256], depth=4, simulations=8, episodes=12)
    chosen = choose_probes(CostModel(study).predict(wanted).total, np.ones(len(wanted)), 2)
    assert [wanted[row].loads[1].rate_traits["filters"] for row in chosen] == [256, 256]
    assert chosen[0] != chosen[1]
