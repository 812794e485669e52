"""What a worker is given before its first trial: a GPU, and jobs to warm up with."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from explore import InputError, run
from explore.api import plan
from explore.sweep import executor
from explore.sweep.executor import LocalExecutor, WorkerLost
from measure.node import Hardware, InstalledGpu, Node
from tests.helpers import ROOT, TINY_SPACE

NODE = Node("host", Hardware("a processor", cores=8), allowed_cores=8)


@pytest.mark.spawns
def test_workers_are_spread_over_the_gpus_and_a_lost_one_frees_its_own():
    others = set(psutil.Process().children())

    def start(executor):
        executor.start()
        (process,) = set(psutil.Process().children()) - others
        others.add(process)
        return process

    with closing(LocalExecutor([], replace(NODE, usable_gpus=("4", "6")), 2)) as executor:
        first, second = start(executor), start(executor)
        held = [process.environ()["CUDA_VISIBLE_DEVICES"] for process in (first, second)]
        second.kill()
        while not isinstance(executor.receive(60)[1], WorkerLost):
            pass
        held += [start(executor).environ()["CUDA_VISIBLE_DEVICES"] for _ in range(2)]
    assert held == ["4", "6", "6", "4"]


@pytest.mark.parametrize(
    ("visible", "usable"), [(None, ("0", "1")), ("GPU-a, 3,-1", ("GPU-a", "3"))]
)
def test_the_gpus_are_those_that_pytorch_can_use(monkeypatch, load, visible, usable):
    monkeypatch.setattr(executor, "installed_gpus", lambda: [InstalledGpu("a GPU", "GPU-a")] * 4)
    monkeypatch.setattr(executor, "_COUNT_GPUS", "print(2)")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    node = executor.with_gpus(NODE, load(TINY_SPACE, {"device": "auto"}).devices)
    assert (node.usable_gpus, node.default_workers) == (usable, 2)
    assert [node.worker_share(workers) for workers in (2, 3, 8)] == [1 / 4, 1 / 6, 1 / 8]
    assert executor.with_gpus(NODE, load(TINY_SPACE).devices) == NODE
    with pytest.raises(InputError, match="give each device its own study"):
        executor.with_gpus(NODE, load(TINY_SPACE, {"device": "[cpu, auto]"}).devices)


def test_auto_does_not_fall_back_to_the_cpu_in_a_job_that_holds_gpus(monkeypatch):
    monkeypatch.setattr(executor, "installed_gpus", lambda: [InstalledGpu("a GPU", "GPU-a")])
    monkeypatch.setattr(executor, "_COUNT_GPUS", "print(0)")
    assert executor.with_gpus(NODE, {"auto"}) == NODE
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(InputError, match="this job holds GPUs, but PyTorch can use none"):
        executor.with_gpus(NODE, {"auto"})


def test_a_plan_prices_a_worker_for_each_gpu(monkeypatch, load, tmp_path):
    monkeypatch.setattr(executor, "installed_gpus", lambda: [InstalledGpu("a GPU", "GPU-a")] * 2)
    monkeypatch.setattr(plan, "this_node", lambda: NODE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,-1")
    planned = plan.plan(load(TINY_SPACE, {"device": "cuda"}), db=tmp_path / "studies.db")
    estimate = planned["estimate"]
    assert planned["workers"] == 1
    assert estimate["node_hours"] == pytest.approx(estimate["wall_seconds"] / 3600 / 2)


@pytest.mark.slow
def test_cuda_with_no_gpu_is_refused_before_anything_is_stored(monkeypatch, load, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert executor._count_torch_gpus() == 0
    assert (
        executor.with_gpus(NODE, load(TINY_SPACE, {"device": "auto"}).devices).default_workers == 8
    )
    with pytest.raises(InputError, match="use auto or cpu"):
        run(load(TINY_SPACE, {"device": "cuda"}), db=tmp_path / "studies.db", out=tmp_path)
    assert not (tmp_path / "studies.db").exists()


LOADED_BY_TRIALS = """
import gc, itertools, sys
import numba
from engines.agents import execute_job
from engines.events import Phase
from engines.smoke import smoke_job
from engines.stopwatch import Stopwatch
from explore import load_space

def loaded_after(jobs):
    for job in jobs:
        execute_job(job, Stopwatch(lambda event: None, Phase.SETUP), lambda event: None)
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(k.__name__, str(s)) for k in kernels for s in k.signatures} | set(sys.modules)

gate = {} if "rollouts" in sys.argv[1] else {"gate_threshold": 0.5}
space = load_space(sys.argv[1], {"evaluate.opponents": "[uct, minimax, greedy]", **gate})
warm = loaded_after(space.warm_up_jobs())
runs = itertools.islice(space, 12)  # a prefix takes every value of every axis
print(sorted(loaded_after(smoke_job(space.job(run)) for run in runs) - warm))
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hive-modern", "minichess", "checkers", "checkers-rollouts"])
def test_after_warming_up_no_trial_compiles_or_imports_anything(name):
    arguments = [sys.executable, "-c", LOADED_BY_TRIALS, ROOT / "spaces" / f"{name}.yaml"]
    assert subprocess.check_output(arguments, text=True).strip() == "[]"
