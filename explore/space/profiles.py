"""Reads a node profile, and names all its mistakes at once."""

import re
import socket
import sys
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from engines.settings import Setting
from engines.tables import identifier
from explore.errors import suggestion
from explore.shipped import PROFILES, find_file
from explore.space.document import (
    MAX_BYTES,
    ErrorCollector,
    YamlNode,
    items,
    parse_document,
    read_text,
)
from explore.store.location import StrPath
from explore.units import parse_duration, parse_name, parse_power, parse_setting, parse_size
from measure.node import Country, NodeProfile, countries

_KEYS = ("name", "cores", "gpus", "power", "pue", "country", "grid_intensity", "price")
_POWER_KEYS = ("idle", "busy", "gpu")
_PRICE_KEYS = ("node_hour", "kwh", "currency")
_CORES, _GPUS = Setting(1, "", low=1, high=100_000), Setting(0, "", low=0, high=1000)
_PUE, _INTENSITY = Setting(1.0, "", low=1, high=10), Setting(0.0, "", low=0, high=2000)
_PRICE = Setting(0.0, "", low=0, high=1e12)


def load_node_profile(location: StrPath) -> NodeProfile:
    path, errors = find_file(location, PROFILES), ErrorCollector()
    root = parse_document(read_text(path, MAX_BYTES), path, errors, "a node profile", "pue: 1.2")
    errors.homes = dict.fromkeys(_KEYS, "at the top level, with no indentation")
    errors.homes |= dict.fromkeys(_POWER_KEYS, "under 'power'")
    errors.homes |= dict.fromkeys(_PRICE_KEYS, "under 'price'")
    keys = errors.mapping(root, "a node profile", _KEYS)
    power = errors.mapping(keys.get("power"), "power", _POWER_KEYS)
    price = errors.mapping(keys.get("price"), "price", _PRICE_KEYS)

    def number(nodes: dict[str, YamlNode], key: str, declaration: Setting) -> float | None:
        return errors.optional(nodes, key, lambda text: float(parse_setting(text, declaration)))

    idle, busy, gpu = (errors.optional(power, key, parse_power) for key in _POWER_KEYS)
    if power and "busy" not in power:
        errors.add(keys["power"].place, "power: 'busy' is missing; add one like 'busy: 300W'")
    if idle and busy and idle > busy:
        errors.add(power["idle"].place, "idle: it is above 'busy'; swap them")
    country = errors.optional(keys, "country", _parse_country)
    intensity = errors.optional(keys, "grid_intensity", _parse_intensity)
    profile = NodeProfile(
        name=errors.optional(keys, "name", parse_name) or path.stem,
        cores=int(number(keys, "cores", _CORES) or 0) or None,
        gpus=int(number(keys, "gpus", _GPUS) or 0) or None,
        idle_watts=idle,
        busy_watts=busy,
        gpu_watts=gpu,
        pue=number(keys, "pue", _PUE) or 1.0,
        country=country.name if country and intensity is None else None,
        grid_intensity=country.grid_intensity if country and intensity is None else intensity,
        node_hour_price=number(price, "node_hour", _PRICE),
        kwh_price=number(price, "kwh", _PRICE),
        currency=errors.optional(price, "currency", parse_name),
    )
    errors.raise_if_any()
    return profile


def _parse_country(text: str) -> Country:
    known = countries()
    by_key = {identifier(name): country for name, country in known.items()}
    if found := by_key.get(identifier(text).removeprefix("the_")):
        return found
    names = [country.name for country in known.values()]
    fix = suggestion(text.strip().title(), names, "write its English name or its ISO code")
    raise ValueError(f"unknown country {text!r}; {fix} (or give grid_intensity instead)")


def _parse_intensity(text: str) -> float:
    """`270`, `270 g/kWh` or `270 gCO2e/kWh`."""
    bare = re.sub(r"(?i)\s*g\s*(co[2₂][-\s]?(e|eq)?)?\s*(/|per)\s*kwh\s*$", "", text)
    return float(parse_setting(bare, _INTENSITY))


# Reads a cluster profile, and names all its mistakes at once.

_LEAST_WALL_SECONDS = 60


@dataclass(frozen=True)
class LocalProfile:
    """A scheduler and its Dask workers, started on loopback."""

    dask_workers: int = 2  # which share this machine's cores and GPUs


@dataclass(frozen=True)
class SchedulerProfile:
    """A scheduler that somebody has started."""

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None  # unless `cert` holds it
    timeout: float = 10


@dataclass(frozen=True)
class SlurmProfile:
    """A scheduler that is started here, and batch jobs that each bring it one Dask worker."""

    jobs: int
    cores: int
    memory: float
    walltime: float
    gpus: int = 0
    partition: str | None = None
    account: str | None = None
    host: str = field(default_factory=socket.gethostname)
    interface: str | None = None
    python: str = sys.executable
    logs: str = "slurm-logs"
    directives: tuple[str, ...] = ()
    prologue: tuple[str, ...] = ()


ClusterProfile: TypeAlias = LocalProfile | SchedulerProfile | SlurmProfile
_KINDS: dict[str, type[ClusterProfile]] = {
    "local": LocalProfile,
    "scheduler": SchedulerProfile,
    "slurm": SlurmProfile,
}
_KIND = Setting("local", "", choices=tuple(_KINDS))
_LISTS = ("directives", "prologue")


def load_cluster_profile(location: StrPath) -> ClusterProfile:
    path, errors = find_file(location, PROFILES), ErrorCollector()
    text = read_text(path, MAX_BYTES)
    root = parse_document(text, path, errors, "a cluster profile", "kind: local")
    assert isinstance(root.value, dict)
    if "kind" not in root.value:
        errors.add(root.place, f"'kind' is missing; add one of: {', '.join(_KINDS)}")
        raise errors.error()
    if (name := errors.setting(root.value["kind"], "kind", _KIND)) is None:
        raise errors.error()
    kind = _KINDS[str(name)]
    known = {each.name: each for each in fields(kind)}
    errors.homes = {
        each.name: f"in a profile with 'kind: {other}'"
        for other, group in _KINDS.items()
        for each in fields(group)
    }
    nodes = errors.mapping(root, "a cluster profile", ["kind", *known])
    for key, each in known.items():
        if key not in nodes and each.default is MISSING and each.default_factory is MISSING:
            errors.add(root.place, f"'{key}' is missing, and 'kind: {name}' needs it")
    parsers = _parsers(path.parent)
    values: dict[str, Any] = {
        key: _lines(errors, key, node) if key in _LISTS else errors.parsed(node, key, parsers[key])
        for key, node in nodes.items()
        if key != "kind"
    }
    if kind is SchedulerProfile and not len(errors):
        values["address"] = _with_protocol(errors, nodes, values["address"])
    errors.raise_if_any()
    return kind(**values)


def _parsers(folder: Path) -> dict[str, Callable[[str], Any]]:
    def count(low: int, high: int) -> Callable[[str], Any]:
        return partial(parse_setting, declaration=Setting(1, "", low=low, high=high))

    def file(text: str) -> Path:
        if not (path := folder / Path(text.strip()).expanduser()).is_file():
            raise ValueError(f"there is no file {path}")
        return path

    return {
        **dict.fromkeys(["dask_workers", "jobs", "cores"], count(1, 10_000)),
        **dict.fromkeys(["ca_file", "cert", "key"], file),
        **dict.fromkeys(["partition", "account", "host", "interface"], _word),
        **dict.fromkeys(["python", "logs"], lambda text: str(Path(_line(text)).expanduser())),
        "gpus": count(0, 1000),
        "address": _address,
        "timeout": parse_duration,
        "memory": parse_size,
        "walltime": _wall_time,
    }


def _lines(errors: ErrorCollector, key: str, node: YamlNode) -> tuple[str | None, ...]:
    return tuple(errors.parsed(item, key, _line) for item in items(node))


def _line(text: str) -> str:
    if not text.strip().isprintable():
        raise ValueError("keep it to one line")
    return text.strip()


def _word(text: str) -> str:
    """It goes into a job's script."""
    if not re.fullmatch(r"\w[\w.,:@+-]*", text.strip()):
        raise ValueError("use one word, of letters, digits and . , : @ + - _")
    return text.strip()


def _address(text: str) -> str:
    if not re.fullmatch(r"(?i)((tcp|tls)://)?([\w.-]+|\[[\da-f:]+\]):\d{1,5}/?", text.strip()):
        raise ValueError("write it like tls://HOST:8786 or tcp://HOST:8786")
    return text.strip().lower().removesuffix("/")


def _with_protocol(errors: ErrorCollector, nodes: dict[str, YamlNode], address: str) -> str:
    place, has_tls = nodes["address"].place, bool({"ca_file", "cert", "key"} & nodes.keys())
    if has_tls and address.startswith("tcp://"):
        errors.add(place, "address: tcp:// would not use the certificates; write tls://")
    elif has_tls or address.startswith("tls://"):
        for key in ("ca_file", "cert"):
            if key not in nodes:
                errors.add(place, f"'{key}' is missing, and TLS needs it")
    return address if "://" in address else f"{'tls' if has_tls else 'tcp'}://{address}"


def _wall_time(text: str) -> float:
    """As `4h`, or as Slurm writes it: `04:00:00` or `2-00:00:00`. It rounds up to a minute."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text.strip()):
        parts = zip(match.groups("0"), (86_400, 3600, 60, 1), strict=True)
        seconds: float = sum(int(count) * unit for count, unit in parts)
    elif re.fullmatch(r"[\d:.-]+", text.strip()):
        raise ValueError("that could mean hours, minutes or seconds; write it like 4h or 04:00:00")
    else:
        seconds = parse_duration(text)
    if seconds < _LEAST_WALL_SECONDS:
        raise ValueError("Slurm counts in minutes, so use 1m or more")
    return -(-seconds // 60) * 60
