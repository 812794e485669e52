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
Values: TypeAlias = Mapping[str, Value]  # by the name of the setting

V = TypeVar("V", bool, int, float, str)
Group = TypeVar("Group")


NONZERO = "nonzero"  # in `unread_if`, stands for every number but 0


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting."""

    default: Value  # its type is the setting's type
    help: str = ""  # for the reference page and for editors
    low: float | None = None  # the smallest number that is allowed
    high: float | None = None  # the largest
    choices: tuple[str, ...] = ()  # the words that are allowed; text that has none is free
    smoke_limit: int | None = None  # the largest value that a smoke test uses
    table_schema: TableSchema | None = None  # of the file that it names; its value is a RecordTable
    # A command's parameter: its values are passed on as written, and its choices are one space's.
    is_verbatim: bool = False
    json_choices: tuple[str, ...] = ()  # those of its choices that are JSON, such as null or a list
    unread_if: tuple[tuple[str, Value], ...] = ()  # values of other settings; any one makes it idle
    numbers: tuple[float, ...] = ()  # the only ones that are allowed, if not all from low to high
    may_gain_choices: bool = False  # in mid-study, since a user's file declares them

    def as_field(self) -> Any:
        """Returns a dataclass field that carries this declaration."""
        return dataclasses.field(default=self.default, metadata={"setting": self})


@dataclass(frozen=True)
class NoSettings:
    """A group with no settings."""


def setting(
    default: V,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    smoke_limit: int | None = None,
    table_schema: TableSchema | None = None,
    unread_if: Mapping[str, tuple[Value, ...]] | None = None,
) -> V:
    """Returns a dataclass field that carries a `Setting` with these attributes."""
    pairs = tuple((name, value) for name, values in (unread_if or {}).items() for value in values)
    declaration = Setting(
        default, help, low, high, choices, smoke_limit, table_schema, unread_if=pairs
    )
    field: V = declaration.as_field()
    return field


def declared_settings(*groups: Any) -> dict[str, Setting]:
    """Returns by name the declarations of `groups`: dataclasses, their instances, or dicts."""
    declarations: dict[str, Setting] = {}
    for group in groups:
        kind = group if isinstance(group, type) else type(group)
        declarations.update(group if isinstance(group, dict) else _declarations(kind))
    return declarations


@functools.cache
def _declarations(group: Any) -> list[tuple[str, Setting]]:
    fields = (field for field in dataclasses.fields(group) if "setting" in field.metadata)
    return [(field.name, field.metadata["setting"]) for field in fields]


def default_values(declarations: Mapping[str, Setting]) -> dict[str, Value]:
    """Returns the default of each of `declarations`, by name."""
    return {name: declaration.default for name, declaration in declarations.items()}


def settings_from(group: type[Group], values: Values) -> Group:
    """Builds `group` from those of `values` that belong to it, with defaults for the rest."""
    kind: Any = group
    return group(**{name: values[name] for name, _ in _declarations(kind) if name in values})
