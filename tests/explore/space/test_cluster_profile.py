import pytest

from explore import InputError
from explore.space.profiles import LocalProfile, SchedulerProfile, load_cluster_profile
from tests.helpers import CLUSTER_PROFILES

SLURM = "kind: slurm\njobs: 2\ncores: 4\nmemory: 8GB\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "certificates").mkdir()
    for name in ("ca.pem", "client.pem", "client.key"):
        (tmp_path / "certificates" / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "cluster.yaml").write_bytes(text.encode(encoding))
        return load_cluster_profile(tmp_path / "cluster.yaml")

    return read


@pytest.mark.parametrize("path", CLUSTER_PROFILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_shipped_profile_reads_the_same_as_windows_saves_it(read, path, encoding):
    assert read(path.read_text().replace("\n", "\r\n"), encoding) == read(path.read_text())


def test_what_is_left_out_has_a_default(read):
    local, scheduler = read("kind: local"), read("kind: scheduler\naddress: Head:8786/")
    assert (type(local), local.dask_workers) == (LocalProfile, 2)
    assert (type(scheduler), scheduler.address) == (SchedulerProfile, "tcp://head:8786")
    assert (scheduler.ca_file, scheduler.cert, scheduler.key) == (None, None, None)
    assert scheduler.timeout == 10


@pytest.mark.parametrize(
    ("text", "minutes"), [("4h", 240), ("04:00:00", 240), ("1-00:30:00", 1470), ("90s", 2)]
)
def test_a_wall_time_is_ours_or_slurms(read, text, minutes):
    assert read(f"{SLURM}walltime: {text}").walltime == 60 * minutes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cores: 64\npue: 1.2", "'kind' is missing"),
        ("kind: pbs", "slurm"),
        ("kind: local\njobs: 2", "kind: slurm"),
        ("kind: scheduler\naddress: head", "HOST:8786"),
        ("kind: scheduler\naddress: tls://head:1", "'ca_file' is missing"),
        ("kind: scheduler\naddress: tcp://a:1\ncert: certificates/ca.pem", "write tls://"),
        ("kind: scheduler\naddress: a:1\nca_file: none.pem", "no file"),
        (SLURM, "'walltime' is missing"),
        (f"{SLURM}walltime: 4:00", "hours, minutes or seconds"),
        (f"{SLURM}walltime: 30s", "1m or more"),
        (f"{SLURM}walltime: 1h\npartition: a; b", "one word"),
        (f'{SLURM}walltime: 1h\ndirectives: ["-x\\nls"]', "one line"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
