"""What `init_from` points at: `trial:7@2` or `twin:newcomers=0`, in this study or after `STUDY/`.

A design's twin has the same values and the same repeat, but for the changes that are listed, and
starts from nothing.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from engines.settings import Setting, Value, Values
from engines.training.settings import INIT_FROM, NOTHING
from engines.words import identifier
from explore.errors import suggestion
from explore.space.document import Place, Reader
from explore.values import parse_name, parse_setting
from reports.words import show_values

_POINTER = re.compile(
    r"(?:(?P<study>.+?)\s*/\s*)?(?:trial[\s:]*(?P<trial>[0-9]{1,9})|twin)"
    r"(?:\s*@\s*(?P<checkpoint>[0-9]{1,9}))?(?:[\s:,]+(?P<changes>.+=.*))?",
    re.IGNORECASE,
)


class Pointer(NamedTuple):
    study: str | None  # None is the trial's own
    trial: int | None  # None is the twin
    checkpoint: int | None  # None is the last
    changes: Values

    def __str__(self) -> str:
        who = "twin" if self.trial is None else f"trial:{self.trial}"
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        changes = f":{show_values(dict(sorted(self.changes.items())))}".removesuffix(":")
        return f"{f'{self.study}/' if self.study else ''}{who}{at}{changes}"


def pointer_reader(known: Mapping[str, Setting], readers: Mapping[str, Reader]) -> Reader:
    """Gives the one way to write a pointer."""

    def read(place: Place, text: str) -> str:
        def value(name: str, text: str) -> Value:
            return (
                readers[name](place, text) if name in readers else parse_setting(text, known[name])
            )

        return str(_parse(text, known, value) or NOTHING)

    return read


def pointer_in(parameters: Values, known: Mapping[str, Setting]) -> Pointer | None:
    """Of a space that has been read."""

    def value(name: str, text: str) -> Value:
        return parse_setting(text, known[name])

    return _parse(str(parameters.get(INIT_FROM, NOTHING)), known, value)


def _parse(
    text: str, known: Mapping[str, Setting], value: Callable[[str, str], Value]
) -> Pointer | None:
    if identifier(text) == NOTHING:
        return None
    found = _POINTER.fullmatch(text.strip())
    if not found or (found["trial"] and found["changes"]):
        forms = f"{NOTHING}, STUDY/trial:7, STUDY/trial:7@2, STUDY/twin or 'twin:NAME=VALUE ...'"
        raise ValueError(f"{text!r} names no checkpoint; write {forms}")
    changes: dict[str, Value] = {}
    names = [name for name in known if name != INIT_FROM]
    for pair in filter(None, re.split(r"[\s,]+(?=[\w-]+\s*=)", found["changes"] or "")):
        written, _, given = pair.partition("=")
        if (name := identifier(written)) not in names:
            raise ValueError(f"unknown parameter {written!r}; {suggestion(name, names)}")
        if name in changes:
            raise ValueError(f"the twin's {name} is set twice; keep only one")
        try:
            changes[name] = value(name, given)
        except ValueError as error:
            raise ValueError(f"the twin's {name}: {error}") from None
    trial, checkpoint = (
        int(found[part]) if found[part] else None for part in ("trial", "checkpoint")
    )
    return Pointer(found["study"] and parse_name(found["study"]), trial, checkpoint, changes)
