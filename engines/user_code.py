"""Runs a user's Python file, such as a game or a network, and says where its code is at fault."""

import ast
import itertools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from engines.events import JobFailure

_ENGINES = str(Path(__file__).parent) + os.sep
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MAX_CAUSE_LENGTH = 300


class ContractError(JobFailure, ValueError):
    """Raised when a user's game or network does not keep to its contract."""


def contract_error(action: str, error: BaseException) -> ContractError:
    """Returns one line on an `error` that was caught around the user's code.

    It starts with `action`, such as "loading it", and ends with the user's line at fault.
    """
    if isinstance(error, ContractError):
        return error
    cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH]
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_ENGINES)]
    unpackaged = [frame for frame in theirs if not frame.filename.startswith((*_LIBRARIES, "<"))]
    places = (_place(frame.filename, frame.lineno) for frame in unpackaged[::-1] + theirs)
    return ContractError(f"{action} raised {type(error).__name__}: {cause}{next(places, '')}")


@contextmanager
def wrap_errors(action: str) -> Iterator[None]:
    """Turns whatever the user's code raises in the block into a `contract_error`."""
    try:
        yield
    except ContractError:
        raise
    except (Exception, SystemExit) as error:
        raise contract_error(action, error) from error


def require(holds: object, rule: str, *found: object, of: object = None) -> None:
    """Raises ContractError unless the `rule` holds.

    The message has what was `found` instead, and the line of the function that the rule is `of`.
    """
    if not holds:
        code = getattr(getattr(of, "py_func", of), "__code__", None)
        is_theirs = code and not code.co_filename.startswith(_ENGINES)
        place = _place(code.co_filename, code.co_firstlineno) if code and is_theirs else ""
        raise ContractError(rule + "".join(f", not {each!r:.80}" for each in found) + place)


def _place(file: str, line: int | None) -> str:
    return f" ({Path(file).name}, line {line})"


def run_file(path: Path, text: str | None) -> ModuleType:
    """Runs the file at `path`, or its `text`, as a new module.

    It may import what is beside it, by name or relatively, and what is in the folder above. That is
    unloaded afterwards, since another file may have other modules of the same names.
    """
    folder, before = path.parent, set(sys.modules)
    package = ModuleType(f"az_explore_user_{os.urandom(4).hex()}")
    module = ModuleType(f"{package.__name__}.__main__")
    package.__path__, module.__package__ = [str(folder)], package.__name__
    module.__file__ = str(path)
    sys.modules.update({package.__name__: package, module.__name__: module})
    code = compile(path.read_bytes() if text is None else text, path, "exec", dont_inherit=True)
    sys.path[:] = str(folder), *sys.path, str(folder.parent)
    try:
        exec(code, vars(module))
    finally:
        new = sys.modules.keys() - before
        local = {name for name in new if _is_found_in(_import_roots(path), name)}
        sys.path.remove(str(folder))
        del sys.path[-1 - sys.path[::-1].index(str(folder.parent))]
        for name in new:
            if name.partition(".")[0] in local:
                del sys.modules[name]
    return module


def _import_roots(path: Path) -> list[Path]:
    """Returns the folders whose modules count as the user's, for the file at `path`."""
    folders = path.parent, path.parent.parent
    return [folder for folder in folders if str(folder) not in _LIBRARIES]


def _is_found_in(roots: list[Path], name: str) -> bool:
    """Returns whether the loaded module `name` is a file or a package in one of `roots`."""
    if not (spec := getattr(sys.modules[name], "__spec__", None)) or "." in name:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).parent in roots for place in places)


def local_sources(path: Path, text: str) -> list[str]:
    """Returns `text`, and that of each of the user's modules that it imports, directly or not.

    It goes by the import statements, and so not by what this process happens to have loaded.
    """
    roots, sources, unread = _import_roots(path), {path: text}, [path]
    while unread:
        for file in _imported_files(importer := unread.pop(), sources[importer], roots):
            if file not in sources and file.is_file():
                sources[file] = decode_source(file.read_bytes())
                unread.append(file)
    return list(sources.values())


def _imported_files(importer: Path, text: str, roots: list[Path]) -> Iterator[Path]:
    """Yields every file that the import statements in `text` may mean."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            folders, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = list(importer.parents[node.level - 1 : node.level]) if node.level else roots
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
        for module, name in itertools.product(folders, names):
            for part in name.split("."):
                module /= part
                yield from (module.with_name(f"{part}.py"), module / "__init__.py")
