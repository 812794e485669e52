"""Declares settings: a type, a range, a default and a line of help, beside the code that uses them.

A group of settings is a frozen dataclass whose fields come from `setting`. Space files are checked
against these declarations and the reference page is written from them, so modules that hold them
import neither PyTorch nor Numba.
"""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from engines.tables import TableSchema

Value: TypeAlias = bool | int | float | str
Values: TypeAlias = Mapping[str, Value]

V = TypeVar("V", bool, int, float, str)
Group = TypeVar("Group")


@dataclass(frozen=True)
class Setting:
    """One declaration. Its type is its default's, and both ends of its range are allowed.

    Text that has no choices is free.
    """

    default: Value
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    smoke_limit: int | None = None  # the most that a smoke run uses
    layout: TableSchema | None = None  # if it names a file, and its value is a Table
    is_verbatim: bool = False  # a program's: its choices are only those of one space


@dataclass(frozen=True)
class NoSettings:
    """An empty group."""


def setting(
    default: V,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    smoke_limit: int | None = None,
    layout: TableSchema | None = None,
) -> V:
    """A dataclass field that carries its declaration."""
    declaration = Setting(default, help, low, high, choices, smoke_limit, layout)
    return dataclasses.field(default=default, metadata={"setting": declaration})


def declared_settings(*groups: Any) -> dict[str, Setting]:
    """The settings of these groups, by name. One that is made at run time is such a dict."""
    found: dict[str, Setting] = {}
    for group in groups:
        kind = group if isinstance(group, type) else type(group)
        found.update(group if isinstance(group, dict) else _declared(kind))
    return found


@functools.cache
def _declared(group: Any) -> list[tuple[str, Setting]]:
    fields = (field for field in dataclasses.fields(group) if "setting" in field.metadata)
    return [(field.name, field.metadata["setting"]) for field in fields]


def settings_from(group: type[Group], values: Values) -> Group:
    """Builds a group from the values that belong to it. The rest of it takes its defaults."""
    kind: Any = group
    return group(**{name: values[name] for name, _ in _declared(kind) if name in values})
