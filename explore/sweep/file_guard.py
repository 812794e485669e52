"""Keeps a study from mixing the results of two versions of the files that its command names."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from explore.errors import InputError
from explore.space.space import Space
from explore.store.writer import StudyWriter
from measure.text import join_words

_LOG_SUFFIXES = (".log", ".out", ".csv", ".tsv", ".jsonl", ".db", ".sqlite")  # which trials write
_MAX_HASHED_BYTES = 64 * 2**20  # the rest of a larger file counts by its size alone


class FileGuard:
    """Compares the files that the command of `space` names with those that its study began with.

    A file that did not exist then is taken for the program's output. With `accept_edits`, the files
    as they are now become the study's.
    """

    def __init__(self, space: Space, writer: StudyWriter, *, accept_edits: bool) -> None:
        self._study_name, self._folder = (
            space.name,
            Path(space.program.cwd if space.program else ""),
        )
        self._cache: dict[
            tuple[str, int, int], str
        ] = {}  # digests, by name, size and time of change
        stored = writer.study.space.get("files", {}) if writer.trials else {}
        kept = {name: digest for name, digest in stored.items() if not (accept_edits and digest)}
        digests = {name: self._digest(name) for name in _guarded_names(space)}
        self._digests = {
            name: digest for name in digests if (digest := kept.get(name, digests[name]))
        }
        if space.program:
            writer.save_file_digests(stored | digests | kept)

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


def _guarded_names(space: Space) -> Iterator[str]:
    """Yields the space's `guard`, or else all that may be a file's name in any of its commands."""
    if not (program := space.program):
        return
    if program.guard is not None:
        if missing := [name for name in program.guard if not Path(program.cwd, name).is_file()]:
            raise InputError(f"{space.path}: guard: there is no file {join_words(missing, 'or')}")
        yield from program.guard
        return
    texts = {
        name: [v for v in space.values_of(name) if isinstance(v, str)]
        for name in program.parameters
    }
    unknown = dict.fromkeys(program.placeholders - program.parameters.keys(), "{}")
    for values in [{}, *({name: text} for name in texts for text in texts[name])]:
        words = program.command_line(unknown | values)
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":  # a Python module, or a package
                module = word.replace(".", os.sep)
                yield from (f"{module}.py", f"{module}{os.sep}__main__.py")
            for name in (word, word.partition("=")[2], *word.split()):
                if name and "{}" not in name and not name.lower().endswith(_LOG_SUFFIXES):
                    yield name
