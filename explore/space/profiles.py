"""Reads node profiles and cluster profiles, and names all their mistakes at once."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator

from engines.settings import Setting
from engines.tables import identifier
from explore.errors import suggestion
from explore.shipped import PROFILES, find_file
from explore.space.document import AT_TOP_LEVEL, ErrorCollector, YamlNode, parse_document, read_text
from explore.space.models import Name, Seconds, Section, Watts, declared_as, nested, parsed_by
from explore.units import parse_duration, parse_power, parse_setting, parse_size
from measure.node import Country, NodeProfile, countries


def _parse_country(text: str) -> Country:
    known = countries()
    by_key = {identifier(name): country for name, country in known.items()}
    if country := by_key.get(identifier(text).removeprefix("the_")):
        return country
    names = [country.name for country in known.values()]
    fix = suggestion(text.strip().title(), names, "write its English name or its ISO code")
    raise ValueError(f"unknown country {text!r}; {fix} (or give grid_intensity instead)")


def _parse_intensity(text: str) -> float:
    """Returns grams for a kWh, from `270`, `270 g/kWh` or `270 gCO2e/kWh`."""
    number = re.sub(r"(?i)\s*g\s*(co[2₂][-\s]?(e|eq)?)?\s*(/|per)\s*kwh\s*$", "", text)
    return float(parse_setting(number, Setting(0.0, low=0, high=2000)))


_Price = Annotated[float | None, declared_as(Setting(0.0, low=0, high=1e12))]
_Gpus = Annotated[int, declared_as(Setting(0, low=0, high=1000))]


class PowerSection(Section):
    """A node's watts: `idle` and `busy` without its GPUs, and one `gpu` at work."""

    idle: Annotated[float | None, parsed_by(partial(parse_power, may_be_zero=True))] = None
    busy: Watts = None
    gpu: Watts = None

    def conflicts(self) -> Iterator[tuple[str | None, str]]:
        if self.model_fields_set - {"gpu"} and not self.busy:
            yield None, "power: 'busy' is missing; add one like 'busy: 300W'"
        if self.idle and self.busy and self.idle > self.busy:
            yield "idle", "idle: it is above 'busy'; swap them"


class PriceSection(Section):
    """What a node costs to rent for an hour, and what its electricity costs."""

    node_hour: _Price = None
    kwh: _Price = None
    currency: Name = None


class NodeFile(Section):
    """The file of a node profile. `NodeProfile` says what the fields mean."""

    name: Name = None
    cores: Annotated[int | None, declared_as(Setting(1, low=1, high=100_000))] = None
    gpus: _Gpus = 0
    power: Annotated[PowerSection, nested(PowerSection)] = Field(default_factory=PowerSection)
    pue: Annotated[float, declared_as(Setting(1.0, low=1, high=10))] = 1.0
    country: Annotated[Country | None, parsed_by(_parse_country)] = None
    grid_intensity: Annotated[float | None, parsed_by(_parse_intensity)] = None
    price: Annotated[PriceSection, nested(PriceSection)] = Field(default_factory=PriceSection)


def load_node_profile(location: str | os.PathLike[str]) -> NodeProfile:
    """Reads the node profile at `location`, or the shipped one of that name. Raises InputError."""
    path, errors = find_file(location, PROFILES), ErrorCollector()
    root = parse_document(read_text(path), path, errors, "a node profile", "pue: 1.2")
    errors.expected_sections = (
        dict.fromkeys(NodeFile.model_fields, AT_TOP_LEVEL)
        | dict.fromkeys(PowerSection.model_fields, "under 'power'")
        | dict.fromkeys(PriceSection.model_fields, "under 'price'")
    )
    file = NodeFile.read(root, "a node profile", errors)
    errors.raise_if_any()
    country = file.country if file.grid_intensity is None else None
    return NodeProfile(
        name=file.name or path.stem,
        cores=file.cores,
        gpus=file.gpus or None,
        idle_watts=file.power.idle,
        busy_watts=file.power.busy,
        gpu_watts=file.power.gpu,
        pue=file.pue,
        country=country.name if country else None,
        grid_intensity=country.grid_intensity if country else file.grid_intensity,
        node_hour_price=file.price.node_hour,
        kwh_price=file.price.kwh,
        currency=file.price.currency,
    )


def _parse_line(text: str) -> str:
    if not text.strip().isprintable():
        raise ValueError("keep it to one line")
    return text.strip()


def _parse_word(text: str) -> str:
    """Returns a word that is safe in a job's script."""
    if not re.fullmatch(r"\w[\w.,:@+-]*", text.strip()):
        raise ValueError("use one word, of letters, digits and . , : @ + - _")
    return text.strip()


def _parse_address(text: str) -> str:
    if not re.fullmatch(r"(?i)((tcp|tls)://)?([\w.-]+|\[[\da-f:]+\]):\d{1,5}/?", text.strip()):
        raise ValueError("write it like tls://HOST:8786 or tcp://HOST:8786")
    return text.strip().lower().removesuffix("/")


def _parse_wall_time(text: str) -> float:
    """Returns seconds, rounded up to a minute, from `4h`, `04:00:00` or `2-00:00:00`."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text.strip()):
        parts = zip(match.groups("0"), (86_400, 3600, 60, 1), strict=True)
        seconds: float = sum(int(count) * unit for count, unit in parts)
    elif re.fullmatch(r"[\d:.-]+", text.strip()):
        raise ValueError("that could mean hours, minutes or seconds; write it like 4h or 04:00:00")
    else:
        seconds = parse_duration(text)
    if seconds < 60:
        raise ValueError("Slurm counts in minutes, so use 1m or more")
    return -(-seconds // 60) * 60


def _existing_file(node: YamlNode) -> Path:
    """Returns a path from the profile's folder."""
    path = Path(node.location.source).parent / Path(node.text().strip()).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


_Count = Annotated[int, declared_as(Setting(1, low=1, high=10_000))]
_File = Annotated[Path | None, PlainValidator(_existing_file)]
_Word = Annotated[str | None, parsed_by(_parse_word)]
_Path = Annotated[str, parsed_by(lambda text: str(Path(_parse_line(text)).expanduser()))]
_Lines = Annotated[
    tuple[Annotated[str, parsed_by(_parse_line)], ...], BeforeValidator(lambda node: node.items)
]


class _ClusterFile(Section):
    """What all cluster profiles share."""

    kind: Annotated[str, parsed_by(identifier)]  # says which model reads the rest
    workers_per_gpu: _Count = 1


class LocalProfile(_ClusterFile):
    """A scheduler on loopback, with `dask_workers` that share this machine's cores and GPUs."""

    dask_workers: _Count = 2


class SchedulerProfile(_ClusterFile):
    """A scheduler that is already running."""

    address: Annotated[str, parsed_by(_parse_address)]  # once loaded, starts with tcp:// or tls://
    ca_file: _File = None  # the certificate of the authority, for TLS
    cert: _File = None  # the client's certificate
    key: _File = None  # the client's key, unless `cert` holds it
    timeout: Seconds = 10  # to wait for a connection

    @property
    def has_certificates(self) -> bool:
        return bool(self.ca_file or self.cert or self.key)

    def conflicts(self) -> Iterator[tuple[str | None, str]]:
        if self.has_certificates and self.address.startswith("tcp://"):
            yield "address", "address: tcp:// would not use the certificates; write tls://"
        elif self.has_certificates or self.address.startswith("tls://"):
            for key in ("ca_file", "cert"):
                if key not in self.model_fields_set:
                    yield "address", f"'{key}' is missing, and TLS needs it"


class SlurmProfile(_ClusterFile):
    """A scheduler that is started here, and batch jobs that each bring it one Dask worker."""

    jobs: _Count  # kept queued or running
    cores: _Count  # for each job
    memory: Annotated[float, parsed_by(parse_size)]  # bytes for each job
    walltime: Annotated[float, parsed_by(_parse_wall_time)]  # a job's seconds, in whole minutes
    gpus: _Gpus = 0  # for each job
    partition: _Word = None
    account: _Word = None
    # The name by which compute nodes reach this machine.
    host: Annotated[str, parsed_by(_parse_word)] = Field(default_factory=socket.gethostname)
    interface: _Word = None  # the network interface that the jobs use
    python: _Path = sys.executable  # the interpreter on the compute nodes
    logs: _Path = "slurm-logs"  # the folder for the jobs' output
    directives: _Lines = ()  # further options for #SBATCH
    prologue: _Lines = ()  # shell lines that run before the worker


ClusterProfile: TypeAlias = LocalProfile | SchedulerProfile | SlurmProfile
_CLUSTER_MODELS: dict[str, type[ClusterProfile]] = {
    "local": LocalProfile,
    "scheduler": SchedulerProfile,
    "slurm": SlurmProfile,
}


def load_cluster_profile(location: str | os.PathLike[str]) -> ClusterProfile:
    """Reads the cluster profile at `location`, or the shipped one so named. Raises InputError."""
    path, errors = find_file(location, PROFILES), ErrorCollector()
    root = parse_document(read_text(path), path, errors, "a cluster profile", "kind: local")
    if "kind" not in root.entries:
        errors.abort(root.location, f"'kind' is missing; add one of: {', '.join(_CLUSTER_MODELS)}")
    parse_kind = partial(parse_setting, declaration=Setting("", choices=tuple(_CLUSTER_MODELS)))
    if not (kind := errors.parse(root.child("kind"), "kind", parse_kind)):
        errors.raise_if_any()
    errors.expected_sections = {
        key: f"in a profile with 'kind: {name}'"
        for name, model in _CLUSTER_MODELS.items()
        for key in model.model_fields
    }
    model = _CLUSTER_MODELS[str(kind)]
    profile = model.read(root, "a cluster profile", errors, required_by=f"'kind: {kind}'")
    errors.raise_if_any()
    if isinstance(profile, SchedulerProfile) and "://" not in profile.address:
        protocol = "tls" if profile.has_certificates else "tcp"
        return profile.model_copy(update={"address": f"{protocol}://{profile.address}"})
    return profile
