"""`agent: command`: the user's own trainer, run as an external program that prints its results.

This module has the program's command line, and packs its folder for hosts that share no disk.
`trial` runs the program under a `supervisor` process, and turns its output into checkpoints. A
trainer that is a Python function is run as the program `call_function`.
"""

import io
import json
import re
import shutil
import sys
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engines.settings import Setting, Value, Values, default_values, setting
from engines.tables import identifier

SEED, BUDGET_SECONDS, DIR, RESUME_DIR = "seed", "budget_seconds", "dir", "resume_dir"
BUILT_IN_PLACEHOLDERS = SEED, BUDGET_SECONDS, DIR, RESUME_DIR
GRACE_SECONDS = 10.0
WORK_PER_TRIAL = 1000  # a program's work cannot be counted, so a whole budget is this many units
USER_PYTHONPATH = "AZ_EXPLORE_USERS_PYTHONPATH"  # holds the user's own PYTHONPATH in a worker
USER_TMPDIR = "AZ_EXPLORE_USERS_TMPDIR"  # a worker's own temporary folder is deleted when it ends
FILES_FOLDER = "files"  # the program's folder, within its trial's
MAX_FOLDER_BYTES = 2**30

_PLACEHOLDER = re.compile(r"\{\{(\w[\w.-]*)\}\}|\{(\w[\w.-]*)\}")  # {{escaped}}, or {name}
_OPTION_PLACEHOLDER = re.compile(r"\{(--?(\w[\w.-]*))\}")  # a whole word, such as {--residual}
_OPTION = re.compile(r"--?[^\W\d][\w.-]*")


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
    is_function: bool = False  # if so, `words` are a file, a function, and placeholders for it
    metric: str | None = None  # the key of the number that makes a result, if not counts of games
    opponent: str | None = None  # that results must be against, if the space names one

    @property
    def placeholders(self) -> set[str]:
        """The names of the placeholders in the command line."""
        names = [match[2] for word in self.words for match in _PLACEHOLDER.finditer(word)]
        names += [match[2] for word in self.words if (match := self._option_placeholder(word))]
        named = {identifier(name) for name in names if name and self._is_name(name)}
        return named | set(self.parameters) if self.is_function else named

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
        key = "function" if self.is_function else "command"
        return {key: list(self.words), "grace": self.grace_seconds, **needs, **kinds}

    def command_line(self, values: Values) -> list[str]:
        """Returns the command line with `values`, or else defaults, for its placeholders.

        A value is never split at its spaces, or searched for further placeholders.
        """
        values = {**default_values(self.parameters), **values}
        typed = {name: self._typed(name, value) for name, value in values.items()}
        if self.is_function:
            return self._function_line(typed)
        arguments: list[str] = []
        for before, word in zip(["", *self.words], self.words, strict=False):
            expanded = [*self._expand(word, typed)]
            if not expanded and _PLACEHOLDER.fullmatch(word) and _OPTION.fullmatch(before):
                is_switch = self._is_switch(identifier(word[1:-1]))
                arguments = arguments if is_switch else arguments[:-1]  # it has lost its value
            arguments += expanded
        return arguments

    def _expand(self, word: str, values: Mapping[str, Any]) -> Iterator[str]:
        """Yields the arguments that one `word` of the command becomes, which may be none."""

        def substitute(match: re.Match[str]) -> str:
            if not self._is_name(name := match[1] or match[2]):
                return match[0]
            return _argument(values[identifier(name)]) if match[2] else f"{{{name}}}"

        if option := self._option_placeholder(word):
            value = values[identifier(option[2])]
            if value is not None and value is not False:
                yield option[1]
                yield from () if value is True else _arguments(value)
            return
        flag, _, rest = word.rpartition("=")
        if (whole := _PLACEHOLDER.fullmatch(rest)) and whole[2] and self._is_name(whole[2]):
            value = values[identifier(whole[2])]
            if word == rest:
                is_off = value == "" and self._is_switch(identifier(whole[2]))
                yield from () if value is None or is_off else _arguments(value)
                return
            if value is None and _OPTION.fullmatch(flag):
                return
        yield _PLACEHOLDER.sub(substitute, word)

    def _function_line(self, values: Mapping[str, Any]) -> list[str]:
        file, function, *wanted = self.words
        kinds = {SEED: int, BUDGET_SECONDS: float, DIR: str, RESUME_DIR: str}
        names = [word[1:-1] for word in wanted]
        call = {"file": file, "function": function, "metric": self.metric}
        keywords = {name: kinds[name](values[name]) for name in names}
        parameters = {name: values[name] for name in self.parameters}
        script = Path(__file__).with_name("call_function.py")
        described = json.dumps({**call, "parameters": parameters, "keywords": keywords})
        return [sys.executable, "-P", str(script), described]

    def _typed(self, name: str, value: Value) -> Any:
        """Returns `value`, or the null, list or number that its text stands for."""
        is_json = name in self.parameters and value in self.parameters[name].json_choices
        return json.loads(str(value)) if is_json else value

    def _is_name(self, text: str) -> bool:
        """Returns whether `text` in braces is a placeholder. `{args.lr}` may be Python's own."""
        return "." not in text or identifier(text) in self.parameters

    def _is_switch(self, name: str) -> bool:
        """Returns whether the values of the parameter `name` are options, such as `--residual`."""
        return name in self.parameters and any(
            map(_OPTION.fullmatch, self.parameters[name].choices)
        )

    def _option_placeholder(self, word: str) -> re.Match[str] | None:
        match = _OPTION_PLACEHOLDER.fullmatch(word)
        return match if match and identifier(match[2]) in self.parameters else None


def _argument(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _arguments(value: Any) -> list[str]:
    return list(map(_argument, value if isinstance(value, list) else [value]))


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
