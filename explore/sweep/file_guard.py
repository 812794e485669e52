"""Keeps a study from mixing the results of two versions of the files that its command names."""

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from engines.command import Program
from explore.errors import InputError
from explore.space.space import Space
from explore.store.schema import FAILED
from explore.store.writer import StudyWriter
from measure.text import join_words

_LOG_SUFFIXES = (".log", ".out", ".csv", ".tsv", ".jsonl", ".db", ".sqlite")  # which trials write
_MAX_SPELLINGS = 10_000  # of one word
_MAX_HASHED_BYTES = 64 * 2**20  # the rest of a larger file counts by its size alone


class FileGuard:
    """Compares the files that the command of `space` names with those that its study began with.

    A file that did not exist then is taken for the program's output, unless `guard` lists it. With
    `accept_edits`, or if every trial so far has failed, the files as they are become the study's.
    """

    def __init__(self, space: Space, writer: StudyWriter, *, accept_edits: bool) -> None:
        self._study_name = space.name
        self._digests: dict[str, str] = {}  # the study's, of the guarded files
        self._cache: dict[tuple[str, int, int], str] = {}  # by name, size and time of change
        if not (program := space.program):
            return
        self._folder = Path(program.cwd)
        has_results = any(trial.state != FAILED for trial in writer.trials.values())
        stored = dict(writer.study.space.get("files", {})) if has_results else {}
        for name in _guarded_names(space, program):
            is_output = name in stored and stored[name] is None and program.guard is None
            if not is_output and (accept_edits or not stored.get(name)):
                stored[name] = self._digest(name)
            if stored[name]:
                self._digests[name] = stored[name]
        writer.save_file_digests(stored)

    def edited(self) -> list[str]:
        """Returns the names of the files that have changed, or are gone."""
        return [name for name, digest in self._digests.items() if self._digest(name) != digest]

    def check(self) -> None:
        """Raises InputError if any file has been edited."""
        if names := self.edited():
            raise InputError(
                f"Study '{self._study_name}' was run with another version of {join_words(names)}, "
                "so it cannot be resumed. Start a new study with --study NAME, or undo the edit. "
                "If the edit changes no result, give --accept-edits."
            )

    def _digest(self, name: str) -> str | None:
        """Returns the digest of the file `name`, or None if there is no such file to read."""
        try:
            status = (path := self._folder / name).stat()
            if not stat.S_ISREG(status.st_mode):
                return None
            if (key := (name, status.st_size, status.st_ctime_ns)) not in self._cache:
                with path.open("rb") as file:
                    content = file.read(min(status.st_size, _MAX_HASHED_BYTES))
                self._cache[key] = f"{status.st_size}:{hashlib.sha256(content).hexdigest()}"
            return self._cache[key]
        except OSError:
            return None


def _guarded_names(space: Space, program: Program) -> Iterator[str]:
    """Yields the program's `guard`, or else all that may be a file's name in its commands."""
    if program.guard is not None:
        if missing := [name for name in program.guard if not Path(program.cwd, name).is_file()]:
            raise InputError(f"{space.path}: guard: there is no file {join_words(missing, 'or')}")
        yield from program.guard
        return
    for before, template in itertools.pairwise(["", *program.words]):
        for word in _spellings(space, replace(program, words=(template,))):
            if before == "-m":  # a Python module, or a package
                module = word.replace(".", os.sep)
                yield from (f"{module}.py", f"{module}{os.sep}__main__.py")
            for name in (word, word.partition("=")[2], *word.split()):
                if re.search(r"[^\d.e+-]", name) and not name.lower().endswith(_LOG_SUFFIXES):
                    yield name


def _spellings(space: Space, word: Program) -> Iterator[str]:
    """Yields what the one `word` of a command may become. One with {seed} or the like has none."""
    names = sorted(word.placeholders)
    combinations = itertools.product(*map(space.values_of, names))
    for values in itertools.islice(combinations, _MAX_SPELLINGS):
        yield from word.command_line(dict(zip(names, values, strict=True)))
