"""A trainer's command line, and what it needs."""

import io
import re
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engines.settings import Setting, Values, setting
from engines.tables import identifier

BUILT_IN_PLACEHOLDERS = SEED, BUDGET_SECONDS, DIR, RESUME_DIR = (
    "seed",
    "budget_seconds",
    "dir",
    "resume_dir",
)
GRACE_SECONDS = 10.0

_PLACEHOLDER = re.compile(r"\{\{(\w[\w-]*)\}\}|\{(\w[\w-]*)\}")  # the first is a literal one


@dataclass(frozen=True)
class ProgramNeeds:
    cores: int = setting(1, "Cores that are reserved for it, and charged.", low=1, high=4096)
    gpu: bool = setting(False, "Gives it a GPU of its own, in `CUDA_VISIBLE_DEVICES`.")


@dataclass(frozen=True)
class Program:
    words: tuple[str, ...]
    needs: ProgramNeeds = field(default_factory=ProgramNeeds)
    grace_seconds: float = GRACE_SECONDS
    patience_seconds: float = 0  # to wait for a first result, if that is longer
    cwd: str = "."  # where it runs
    parameters: Mapping[str, Setting] = field(default_factory=dict)

    @property
    def placeholders(self) -> set[str]:
        found = (match[2] for word in self.words for match in _PLACEHOLDER.finditer(word))
        return set(map(identifier, filter(None, found)))

    @property
    def can_resume(self) -> bool:
        return RESUME_DIR in self.placeholders

    @property
    def terms(self) -> dict[str, Any]:
        """Those of a study's fingerprint. As text, a number would be another design."""
        needs = {f"needs.{name}": value for name, value in vars(self.needs).items()}
        kinds = {
            f"values.{name}": "text" if isinstance(each.default, str) else "not text"
            for name, each in self.parameters.items()
        }
        return {"command": list(self.words), "grace": self.grace_seconds, **needs, **kinds}

    def filled(self, given: Values) -> list[str]:
        """Each word stays one word, and what is put into it is not read again."""
        values = {name: each.default for name, each in self.parameters.items()} | dict(given)

        def text(match: re.Match[str]) -> str:
            value = values[identifier(match[2])] if match[2] else f"{{{match[1]}}}"
            return str(value).lower() if isinstance(value, bool) else str(value)

        return [_PLACEHOLDER.sub(text, word) for word in self.words]


# A program's folder as one piece, so that it can travel where no disk is shared.

FILES_FOLDER = "files"  # within its trial's folder
MAX_FOLDER_BYTES = 2**30


def pack_folder(folder: Path) -> bytes:
    """Raises ValueError if it is too large."""
    size = sum(path.lstat().st_size for path in folder.rglob("*"))
    if size > MAX_FOLDER_BYTES:
        raise ValueError(
            f"{folder} has {size >> 20:,} MiB, past the limit of {MAX_FOLDER_BYTES >> 20:,}"
        )
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as writer:
        writer.add(folder, ".")
    return archive.getvalue()


def unpack_folder(archive: bytes, folder: Path) -> None:
    """In place of what is there. Whatever would lead outside the folder is left out."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as reader:
            reader.extractall(folder, filter=_if_safe)


def _if_safe(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:
        return None


USER_PYTHONPATH = "AZ_EXPLORE_USERS_PYTHONPATH"  # where a worker keeps what it was started under
