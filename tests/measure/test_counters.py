"""A host's devices and allocation, through stand-ins for RAPL, NVML, control groups and Slurm."""

import time
from types import SimpleNamespace

import pynvml
import pytest

from explore.sweep.executor import with_gpus
from measure import allocation, counters
from measure.counters import open_counter
from measure.meter import HOST_DIR_VARIABLE, HostRegistry
from measure.node import Hardware, Node, NodeProfile, this_node
from measure.power import estimated_power

NODE = Node("host", Hardware("AMD EPYC 7742 (model 23.49)", 64), 64)


@pytest.fixture(autouse=True)
def _no_counters(monkeypatch, tmp_path):
    monkeypatch.setattr(counters, "POWERCAP", tmp_path / "powercap")
    monkeypatch.setattr(counters, "_CHECK_SECONDS", 0.01)


@pytest.fixture
def rapl(tmp_path, monkeypatch):
    """Lays out a package as Linux does. Its counter gains so many joules during each sleep."""

    def install(joules):
        (zone := tmp_path / "powercap" / "intel-rapl:0").mkdir(parents=True)
        (tmp_path / "powercap" / "intel-rapl").mkdir()
        (tmp_path / "powercap" / "intel-rapl" / "subsystem").symlink_to(tmp_path / "powercap")
        files = {"name": "package-0", "energy_uj": 90_000_000, "max_energy_range_uj": 100_000_000}
        for name, content in files.items():
            (zone / name).write_text(f"{content}\n")

        def sleep(seconds):
            microjoules = int((zone / "energy_uj").read_text()) + joules * 10**6
            (zone / "energy_uj").write_text(str(microjoules % 100_000_000))

        monkeypatch.setattr(
            counters, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep)
        )
        return sleep

    return install


@pytest.fixture
def nvml(monkeypatch):
    """Shows GPUs by UUID, each of which draws so many watts, or with None supports no reading."""

    def install(watts):
        def reading(scale):
            def read(uuid):
                if watts[uuid] is None:
                    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
                return int(1000 * watts[uuid] * scale())

            return read

        functions = {
            "Init": lambda: None,
            "Shutdown": lambda: None,
            "DeviceGetCount": lambda: len(watts),
            "DeviceGetHandleByIndex": list(watts).__getitem__,
            "DeviceGetHandleByUUID": str,
            "DeviceGetUUID": str,
            "DeviceGetName": lambda uuid: "a GPU",
            "DeviceGetEnforcedPowerLimit": lambda uuid: 400_000,
            "DeviceGetMemoryInfo": lambda uuid: SimpleNamespace(total=1),
            "DeviceGetTotalEnergyConsumption": reading(time.monotonic),  # in millijoules
            "DeviceGetPowerUsage": reading(lambda: 1),  # in milliwatts
        }
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)
        monkeypatch.setattr("codecarbon.core.gpu_nvidia.pynvml", pynvml)
        monkeypatch.setenv("PATH", "")  # so there is no nvidia-smi

    return install


def opened(node=NODE, **profile):
    warnings, node = [], node.with_profile(NodeProfile(**profile))
    return open_counter(node, node.gpu_ids(8), warnings.append), warnings


def gpu_node(monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    return with_gpus(NODE, {"cuda"}, assume_usable=True)


def test_an_estimate_is_for_the_whole_node_even_in_a_job_on_part_of_it(monkeypatch):
    outside = open_counter(this_node(), [], print).estimates
    for name, value in {"SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": "1"}.items():
        monkeypatch.setenv(name, value)
    assert open_counter(this_node(), [], print).estimates == outside
    assert this_node().default_workers == 1
    assert estimated_power(NODE) == pytest.approx((64 * 0.47, 1.69 - 0.47))
    assert opened(idle_watts=100, busy_watts=420)[0].estimates == {"cpu": (100, 5)}


def test_rapl_is_read_across_its_wrap_and_a_profile_does_not_replace_it(rapl):
    sleep = rapl(joules=7)
    counter, _ = opened(busy_watts=1000)
    sleep(1)
    assert counter.read()["cpu"] == pytest.approx(7, rel=1e-3)
    assert counter.methods == {"cpu": "measured", "ram": "estimated"}


def test_a_counter_that_never_moves_is_no_measurement(rapl):
    rapl(joules=0)
    counter, _ = opened(busy_watts=100)
    assert counter.methods == {"cpu": "estimated"} and counter.read()["cpu"] > 0


def test_each_gpu_is_read_by_itself_and_by_its_uuid(nvml, monkeypatch):
    nvml({"GPU-aa": 300, "GPU-bb": 60, "GPU-cc": 500})
    counter, _ = opened(gpu_node(monkeypatch, "1,GPU-a"))
    started, before = time.monotonic(), counter.read()
    time.sleep(0.2)
    after, seconds = counter.read(), time.monotonic() - started
    watts = {name: (after[name] - before[name]) / seconds for name in after if name != "cpu"}
    assert watts == pytest.approx({"gpu:GPU-aa": 300, "gpu:GPU-bb": 60}, rel=0.3)
    assert counter.methods["gpu"] == "measured"


@pytest.mark.parametrize(("visible", "watts"), [("MIG-1", 300), ("0", None), ("0", 0)])
@pytest.mark.parametrize("has_rapl", [False, True])
def test_a_gpu_with_no_counter_has_the_profiles_power_or_leaves_all_unknown(
    nvml, rapl, monkeypatch, visible, watts, has_rapl
):
    nvml({"GPU-aa": watts})
    if has_rapl:
        rapl(joules=7)
    counter, warnings = opened(node := gpu_node(monkeypatch, visible))
    assert counter.read() == counter.methods == {} and "power.gpu" in warnings[0]
    counter, warnings = opened(node, busy_watts=100, gpu_watts=250)
    assert counter.methods["gpu"] == "estimated" and not warnings
    assert counter.estimates[f"gpu:{node.gpu_ids(1)[0]}"] == (250, 0)


def test_two_jobs_that_each_call_their_gpu_0_do_not_share_its_energy(nvml, monkeypatch, tmp_path):
    monkeypatch.setenv(HOST_DIR_VARIABLE, str(tmp_path))
    sweeps = []
    for uuid in ("GPU-aa", "GPU-bb"):
        nvml({uuid: 100})
        sweeps.append(HostRegistry(1, gpu_node(monkeypatch, "0").gpu_ids(1)))
        sweeps[-1].join()
    assert sweeps[0].claims()["gpu:GPU-aa"] == sweeps[1].claims()["gpu:GPU-bb"] == 1


@pytest.mark.parametrize("gres", ["gpu:8", "gpu:a100:8(S:0,1)", "gpu:a100:6(S:0),gpu:2,shard:32"])
def test_a_job_that_sees_one_of_eight_gpus_holds_an_eighth(nvml, monkeypatch, tmp_path, gres):
    nvml({"GPU-aa": 100})
    (scontrol := tmp_path / "scontrol").write_text(
        f"#!/bin/sh\necho 'NodeName=n1 CPUTot=64'; echo '   Gres={gres}'; echo '   GresUsed=gpu:1'"
    )
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    assert gpu_node(monkeypatch, "0").worker_share(1) == 1 / 8


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "50000 50000"}, 1),
        (
            "4:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "1"},
            None,
        ),
        ("4:cpu,cpuacct:/host/a", {"cpu/cpu.cfs_quota_us": "3", "cpu/cpu.cfs_period_us": "1"}, 3),
    ],
)
def test_the_tightest_quota_of_either_version_counts(monkeypatch, tmp_path, own, files, cores):
    for name, text in (files | {"own": f"7:memory:/x\n{own}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(allocation, "CGROUPS", tmp_path)
    monkeypatch.setattr(allocation, "OWN_CGROUPS", tmp_path / "own")
    assert allocation.quota_cores() == cores
