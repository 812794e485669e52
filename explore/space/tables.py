"""Reads the files of records that settings name, such as a roster."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from engines.settings import Setting, Value, Values
from engines.tables import NAME, Layout, Table
from engines.words import identifier
from explore.space.document import Checker, Node, Place, Reader, located, parse
from explore.text import read_text

MAX_TABLE_BYTES = 512 * 1024


class Tables:
    """Reads each file once. A study keeps what it read, so its files may go."""

    def __init__(
        self, declarations: Mapping[str, Setting], kept: Mapping[str, Table] | None = None
    ) -> None:
        self._declarations = {name: each for name, each in declarations.items() if each.layout}
        self.found = dict(kept or {})  # by what was written

    @property
    def readers(self) -> dict[str, Reader]:
        return {name: partial(self._read, each) for name, each in self._declarations.items()}

    def filled(self, values: Values, others: Values) -> dict[str, Value]:
        """Where `values` names no file it takes the one in `others`, or else the shipped one."""
        filled = dict(values)
        for name, declaration in self._declarations.items():
            if name in values and not isinstance(values[name], Table):
                other = others.get(name)
                is_named = isinstance(other, Table)
                default = str(declaration.default)
                filled[name] = (
                    others[name] if is_named else self._read(declaration, Place(""), default)
                )
        return filled

    def _read(self, declaration: Setting, place: Place, text: str) -> Table:
        assert declaration.layout
        if identifier(text := text.strip()) == (default := str(declaration.default)):
            text, path, name = default, declaration.layout.shipped, default
        else:
            path = located(Path(text), place)
            name = re.sub(r"[^\w.-]+", "-", path.stem)[:40]
        if text not in self.found:
            self.found[text] = Table.of(name, read_rows(path, declaration.layout))
        return self.found[text]


def read_rows(path: Path, layout: Layout) -> list[Values]:
    """Raises InputError with a line for each mistake."""
    checker, key = Checker(), layout.key
    listed = parse(read_text(path, MAX_TABLE_BYTES), str(path), checker)
    if isinstance(listed.value, str):
        checker.note(listed.place, f"this is not a list of {key}; start it with a line '{key}:'")
    elif isinstance(listed.value, dict):  # else the list stands alone
        listed = checker.mapping(listed, "the file", [key]).get(key, Node(listed.place, []))
    checker.finish()
    if not isinstance(nodes := listed.value or [], list):
        checker.note(listed.place, f"{key} must be a list; start each one with '- '")
        raise checker.error()
    if not layout.fewest <= len(nodes) <= layout.most:
        extent = "few" if len(nodes) < layout.fewest else "many"
        limits = f"list {layout.fewest} to {layout.most:,}"
        checker.note(listed.place, f"too {extent} {key}: {len(nodes):,}; {limits}")
    rows, lines = list[Values](), dict[str, int]()
    for node in nodes[: layout.most]:
        before = len(checker)
        cells = checker.mapping(node, "an entry", layout.columns)
        for column in layout.required if len(checker) == before else ():
            if column not in cells:
                checker.note(node.place, f"{column} is missing; each entry needs one")
        rows.append(row := checker.settings(cells, layout.columns))
        for fault in layout.faults(row) if len(checker) == before else ():
            checker.note(node.place, fault)
        if (name := identifier(str(row[NAME]))) in lines:
            taken = f"the name {row[NAME]!r} is already taken on line {lines[name]}"
            checker.note(cells[NAME].place, f"{taken}; give each its own")
        elif name:
            lines[name] = cells[NAME].place.line
    checker.finish()
    return rows
