import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from measure.ledger import IDLE, Account, CostAttributor, Reservation, WorkerUsage
from measure.meter import MeterReading
from measure.node import Hardware, Node
from measure.power import LinearPower

A, B = Account("train", 0, 1, 1), Account("train", 1, 1, 1)


def attributor_for(first, workers, worker_share):
    attributor = CostAttributor(first)
    attributor.reservations.append(Reservation(workers, workers * worker_share, first.time))
    return attributor


def test_an_interval_worked_out_on_paper():
    """Two of four cores are reserved. The host idles at 10 W, then draws 50 W for 10 s."""
    attributor = attributor_for(MeterReading(-1, {"cpu": -10}, 0, 0), workers=2, worker_share=0.25)
    attributor.add_reading(MeterReading(0, {"cpu": 0}, 0, 0))
    attributor.finalize(0)
    attributor.add_usage(WorkerUsage(A, 0, 10, cpu_seconds=10, work=7, node_share=0.25))
    attributor.add_usage(WorkerUsage(B, 0, 6, cpu_seconds=3, work=0, node_share=0.25))
    attributor.add_reading(MeterReading(10, {"cpu": 500}, 20, driver_cpu_seconds=1))
    total = attributor.finalize(10)

    found = {k: (cost.node_seconds, cost.joules["cpu"]) for k, cost in total.costs.items()}
    # 100 J are idle, at 10 J a node-second. 400 J are work, at 20 J a CPU second.
    assert found == {A: (2.5, 25 + 200), B: (1.5, 15 + 60), IDLE: (1, 10 + 20)}
    assert total.other_joules == {"cpu": 50 + 120}
    assert total.costs[A].work == 7


def test_workers_that_come_and_go_are_idle_only_while_they_are_there():
    """One holds a quarter of the node for the first 4 s, and one a half from 3 s on."""
    attributor = CostAttributor(MeterReading(0, {"cpu": 0}, 0, 0))
    attributor.reservations += [Reservation(1, 0.25, 0, 4), Reservation(1, 0.5, 3)]
    attributor.add_usage(
        WorkerUsage(A, 4, 10, cpu_seconds=0, work=0, node_share=0.5, time_share=1 / 3)
    )
    attributor.add_usage(
        WorkerUsage(B, 4, 10, cpu_seconds=0, work=0, node_share=0.5, time_share=2 / 3)
    )
    attributor.add_reading(MeterReading(10, {"cpu": 100}, 0, 0))
    total = attributor.finalize(10)
    found = {k: (c.wall_seconds, c.node_seconds, c.joules["cpu"]) for k, c in total.costs.items()}
    assert found == {A: (2, 1, 10), B: (4, 2, 20), IDLE: (5, 1.5, 15)}
    assert total.other_joules == {"cpu": 55}


def test_an_interval_waits_until_every_worker_has_reported():
    attributor = attributor_for(MeterReading(0, {}, 0, 0), workers=1, worker_share=1)
    for time in (1, 2, 3):
        attributor.add_reading(MeterReading(time, {}, time, 0))
    assert attributor.finalize(0.5).wall_seconds == 0
    attributor.add_usage(WorkerUsage(A, 0, 2.5, cpu_seconds=2, work=9, node_share=1))
    early, late = attributor.finalize(2.5).costs[A], attributor.finalize(math.inf).costs[A]
    assert (early.wall_seconds, late.wall_seconds) == (2, 0.5)
    assert (early.cpu_seconds, late.cpu_seconds) == pytest.approx((1.6, 0.4))
    assert early.work + late.work == 9
    assert not early.joules  # unknown, and not zero


def test_provisional_costs_use_the_reports_at_hand_and_finalize_nothing():
    attributor = attributor_for(MeterReading(0, {"cpu": 0}, 0, 0), workers=2, worker_share=0.5)
    attributor.add_usage(WorkerUsage(A, 0, 1.5, cpu_seconds=1.5, work=4, node_share=0.5))
    attributor.add_reading(MeterReading(2, {"cpu": 80}, 4, 0))
    for _ in range(2):
        found = {
            k: (c.wall_seconds, c.joules["cpu"]) for k, c in attributor.provisional().costs.items()
        }
        assert found == {A: (1.5, 30), IDLE: (2.5, 50)}
    attributor.add_usage(WorkerUsage(B, 0, 2, cpu_seconds=2, work=0, node_share=0.5))
    assert attributor.finalize(2).costs[IDLE].wall_seconds == 0.5
    assert attributor.provisional().wall_seconds == 0


@pytest.mark.parametrize(("share", "charged"), [(1, 50), (0.1, 10)])
def test_a_claim_caps_what_is_charged_and_leaves_less_alone(share, charged):
    """A second sweep of the same size has come by the interval's end."""
    attributor = attributor_for(MeterReading(0, {"cpu": 0}, 0, 0), workers=1, worker_share=share)
    attributor.add_usage(WorkerUsage(A, 0, 1, cpu_seconds=0.5, work=0, node_share=share))
    attributor.add_reading(MeterReading(1, {"cpu": 100}, 1, 0, claims={"cpu": 0.5}))
    total = attributor.finalize(1)
    assert total.charged_joules == pytest.approx(charged)
    assert total.other_joules["cpu"] == pytest.approx(100 - charged)


amounts = st.floats(0.01, 5)


@given(
    readings=st.lists(st.tuples(amounts, amounts, amounts), min_size=1, max_size=10),
    workers=st.lists(
        st.lists(st.tuples(amounts, amounts, st.floats(0, 1))), min_size=1, max_size=4
    ),
)
def test_accounts_and_other_add_up_to_the_meter(readings, workers):
    attributor = attributor_for(
        MeterReading(0, {"cpu": 0}, 0, 0), workers=len(workers), worker_share=0.25
    )
    now = joules = host_cpu = 0
    for seconds, watts, load in readings:
        now, joules, host_cpu = now + seconds, joules + seconds * watts, host_cpu + seconds * load
        attributor.add_reading(MeterReading(now, {"cpu": joules}, host_cpu, now / 100))
    cpu = now / 100
    for worker, spans in enumerate(workers):
        end = 0
        for gap, seconds, load in spans:
            start, end = end + gap / 10, end + gap / 10 + seconds
            if end <= now:
                attributor.add_usage(
                    WorkerUsage(Account("train", worker), start, end, seconds * load, 0, 0.25)
                )
                cpu += seconds * load
    total = attributor.finalize(math.inf)

    costs, other = total.costs.values(), total.other_joules["cpu"]
    assert sum(cost.joules["cpu"] for cost in costs) + other == pytest.approx(joules)
    assert min(other, *(cost.joules["cpu"] for cost in costs)) > -1e-9
    assert sum(cost.node_seconds for cost in costs) == pytest.approx(now * len(workers) / 4)
    assert sum(cost.cpu_seconds for cost in costs) == pytest.approx(cpu)


@pytest.mark.parametrize(
    ("cores", "usable", "workers", "reserved"),
    [(2, 2, 2, 1), (8, 8, 2, 0.25), (2, 2, 6, 1), (8, 2, 4, 0.25)],
)
def test_workers_never_reserve_more_than_the_usable_cores(cores, usable, workers, reserved):
    node = Node("host", Hardware("a processor", cores), usable)
    assert workers * node.worker_share(workers) == pytest.approx(reserved)


@given(
    shares=st.lists(st.tuples(st.floats(0.01, 0.2), st.floats(0, 1), st.floats(0, 1)), max_size=5),
    gpu_watts=st.lists(st.floats(1, 500), max_size=3),
    neighbours=st.floats(0, 60),
    claim=st.floats(0.05, 1),
    is_estimate=st.booleans(),
)
def test_any_mix_of_workers_gpus_neighbours_and_job_shares_adds_up(
    shares, gpu_watts, neighbours, claim, is_estimate
):
    """Each worker has a share of the node, a share of the 10 s that it reports, and a load."""
    power, cpu = LinearPower(50, 3), sum(10 * busy * load for _, busy, load in shares)
    joules = {f"gpu:{n}": 10 * watts for n, watts in enumerate(gpu_watts)}
    joules["cpu"] = power.joules(10, cpu + 10 * neighbours)
    attributor = CostAttributor(MeterReading(0, dict.fromkeys(joules, 0), 0, 0))
    job_share = min(1, 1.2 * sum(share for share, _, _ in shares))
    attributor.reservations.append(Reservation(len(shares), job_share, 0))
    for n, (share, busy, load) in enumerate(shares):
        gpus = (str(n % len(gpu_watts)),) if gpu_watts else ()
        usage = WorkerUsage(Account("train", n), 0, 10 * busy, 10 * busy * load, 0, share, 1, gpus)
        attributor.add_usage(usage)
    claims, estimates = dict.fromkeys(joules, claim), {"cpu": power} if is_estimate else {}
    attributor.add_reading(MeterReading(10, joules, cpu + 10 * neighbours, 0, claims, estimates))
    total = attributor.finalize(10)

    for component, read in {"cpu": joules["cpu"], "gpu": 10 * sum(gpu_watts)}.items():
        parts = [cost.joules[component] for cost in total.costs.values()]
        parts.append(total.other_joules[component])
        assert sum(parts) == pytest.approx(read) and min(parts) > -1e-9
        assert total.meter_joules[component] == pytest.approx(read)
    for n, (share, busy, load) in enumerate(shares):
        charged = total.costs[Account("train", n)].joules
        if is_estimate and claim >= job_share:  # whatever the neighbours do
            assert charged["cpu"] == pytest.approx(10 * busy * (50 * share + 3 * load))
        if len(gpu_watts) >= len(shares):
            assert charged["gpu"] == pytest.approx(claim * 10 * busy * gpu_watts[n], abs=1e-9)
