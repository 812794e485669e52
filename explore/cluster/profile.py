"""Reads a cluster profile, and names all its mistakes at once."""

import re
import socket
import sys
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from engines.settings import Setting
from explore.shipped import PROFILES, shipped_or_own
from explore.space.document import MAX_BYTES, Checker, Node, items, parse_document
from explore.store.location import Location
from explore.text import read_text
from explore.values import parse_duration, parse_setting, parse_size

_LEAST_WALL_SECONDS = 60


@dataclass(frozen=True)
class Local:
    """A scheduler and its Dask workers, started on loopback."""

    dask_workers: int = 2  # which share this machine's cores and GPUs


@dataclass(frozen=True)
class Running:
    """A scheduler that somebody has started."""

    address: str
    ca_file: Path | None = None
    cert: Path | None = None
    key: Path | None = None  # unless `cert` holds it
    timeout: float = 10


@dataclass(frozen=True)
class Slurm:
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


ClusterProfile: TypeAlias = Local | Running | Slurm
_KINDS: dict[str, type[ClusterProfile]] = {"local": Local, "scheduler": Running, "slurm": Slurm}
_KIND = Setting("local", "", choices=tuple(_KINDS))
_LISTS = ("directives", "prologue")


def load_cluster(location: Location) -> ClusterProfile:
    path, checker = shipped_or_own(location, PROFILES), Checker()
    text = read_text(path, MAX_BYTES)
    root = parse_document(text, path, checker, "a cluster profile", "kind: local")
    assert isinstance(root.value, dict)
    if "kind" not in root.value:
        checker.note(root.place, f"'kind' is missing; add one of: {', '.join(_KINDS)}")
        raise checker.error()
    if (name := checker.setting(root.value["kind"], "kind", _KIND)) is None:
        raise checker.error()
    kind = _KINDS[str(name)]
    known = {each.name: each for each in fields(kind)}
    checker.homes = {
        each.name: f"in a profile with 'kind: {other}'"
        for other, group in _KINDS.items()
        for each in fields(group)
    }
    nodes = checker.mapping(root, "a cluster profile", ["kind", *known])
    for key, each in known.items():
        if key not in nodes and each.default is MISSING and each.default_factory is MISSING:
            checker.note(root.place, f"'{key}' is missing, and 'kind: {name}' needs it")
    parsers = _parsers(path.parent)
    values: dict[str, Any] = {
        key: _lines(checker, key, node)
        if key in _LISTS
        else checker.parsed(node, key, parsers[key])
        for key, node in nodes.items()
        if key != "kind"
    }
    if kind is Running and not len(checker):
        values["address"] = _with_protocol(checker, nodes, values["address"])
    checker.finish()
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


def _lines(checker: Checker, key: str, node: Node) -> tuple[str | None, ...]:
    return tuple(checker.parsed(item, key, _line) for item in items(node))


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


def _with_protocol(checker: Checker, nodes: dict[str, Node], address: str) -> str:
    place, has_tls = nodes["address"].place, bool({"ca_file", "cert", "key"} & nodes.keys())
    if has_tls and address.startswith("tcp://"):
        checker.note(place, "address: tcp:// would not use the certificates; write tls://")
    elif has_tls or address.startswith("tls://"):
        for key in ("ca_file", "cert"):
            if key not in nodes:
                checker.note(place, f"'{key}' is missing, and TLS needs it")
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
