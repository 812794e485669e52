"""`agent: command`: the user's own trainer, run as an external program that prints its results.

This module has the program's command line, and packs its folder for hosts that share no disk.
`trial` runs the program under a `supervisor` process, and turns its output into checkpoints.
"""

import io
import re
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engines.settings import Setting, Values, default_values, setting
from engines.tables import identifier

SEED, BUDGET_SECONDS, DIR, RESUME_DIR = "seed", "budget_seconds", "dir", "resume_dir"
BUILT_IN_PLACEHOLDERS = SEED, BUDGET_SECONDS, DIR, RESUME_DIR
GRACE_SECONDS = 10.0
WORK_PER_TRIAL = 1000  # a program's work cannot be counted, so a whole budget is this many units
USER_PYTHONPATH = "AZ_EXPLORE_USERS_PYTHONPATH"  # holds the user's own PYTHONPATH in a worker
USER_TMPDIR = "AZ_EXPLORE_USERS_TMPDIR"  # a worker's own temporary folder is deleted when it ends
FILES_FOLDER = "files"  # the program's folder, within its trial's
MAX_FOLDER_BYTES = 2**30

_PLACEHOLDER = re.compile(r"\{\{(\w[\w-]*)\}\}|\{(\w[\w-]*)\}")  # {{escaped}}, or {name}


@dataclass(frozen=True)
class ProgramNeeds:
    """The hardware that a program reserves: a space's `needs`."""

    cores: int = setting(1, "Cores that are reserved for it, and charged.", low=1, high=4096)
    gpu: bool = setting(False, "Gives it a GPU of its own, in `CUDA_VISIBLE_DEVICES`.")


@dataclass(frozen=True)
class Program:
    """An external trainer, as a space file describes it."""

    words: tuple[str, ...]  # the command line, with placeholders such as {seed}
    needs: ProgramNeeds = field(default_factory=ProgramNeeds)
    grace_seconds: float = GRACE_SECONDS  # that it may run beyond its budget
    patience_seconds: float = 0  # to wait for its first result, if that is longer
    cwd: str = "."
    parameters: Mapping[str, Setting] = field(default_factory=dict)  # by name
    guard: tuple[str, ...] | None = None  # files that must not change; None for those in `words`

    @property
    def placeholders(self) -> set[str]:
        """The names of the placeholders in the command line."""
        names = (match[2] for word in self.words for match in _PLACEHOLDER.finditer(word))
        return set(map(identifier, filter(None, names)))

    @property
    def can_resume(self) -> bool:
        """Whether the program promises to go on from what it finds in its folder."""
        return RESUME_DIR in self.placeholders

    def fingerprint(self) -> dict[str, Any]:
        """Returns the program's entries in a study's fingerprint.

        They say which parameters are text, because the text "1" and the number 1 are two designs.
        """
        needs = {f"needs.{name}": value for name, value in vars(self.needs).items()}
        kinds = {
            f"values.{name}": "text" if isinstance(parameter.default, str) else "not text"
            for name, parameter in self.parameters.items()
        }
        return {"command": list(self.words), "grace": self.grace_seconds, **needs, **kinds}

    def command_line(self, values: Values) -> list[str]:
        """Returns the command line with `values`, or else defaults, for its placeholders.

        Each word stays one argument, and a value is not searched for further placeholders.
        """
        values = {**default_values(self.parameters), **values}

        def substitute(match: re.Match[str]) -> str:
            value = values[identifier(match[2])] if match[2] else f"{{{match[1]}}}"
            return str(value).lower() if isinstance(value, bool) else str(value)

        return [_PLACEHOLDER.sub(substitute, word) for word in self.words]


def pack_folder(folder: Path) -> bytes:
    """Returns `folder` as a tar archive. Raises ValueError if it is too large."""
    size = sum(path.lstat().st_size for path in folder.rglob("*"))
    if size > MAX_FOLDER_BYTES:
        limit = MAX_FOLDER_BYTES >> 20
        raise ValueError(f"{folder} has {size >> 20:,} MiB, past the limit of {limit:,}")
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as writer:
        writer.add(folder, ".")
    return archive.getvalue()


def unpack_folder(archive: bytes, folder: Path) -> None:
    """Replaces the content of `folder` with that of `archive`, which may be empty.

    A member that would lead outside the folder is left out.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as reader:
            reader.extractall(folder, filter=_skip_unsafe)


def _skip_unsafe(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:
        return None
