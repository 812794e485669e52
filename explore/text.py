"""Reads a text file as people really save it."""

import codecs
from pathlib import Path

from explore.errors import InputError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# What word processors and web pages put in place of plain characters.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\ufeff\u200b\u2060\x1a", "")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u2212\u2013", "-")
)


def read_text(path: Path, max_bytes: int) -> str:
    """For a file that is typed, where all punctuation is meant to be plain."""
    return read_verbatim(path, max_bytes).translate(_PLAIN)


def read_verbatim(path: Path, max_bytes: int) -> str:
    """The file's text, whatever its encoding, with line feeds."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InputError(f"{path}: the file is larger than the limit of {max_bytes // 1024:,} KiB")
    try:
        text = _decode(data)
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not a text file; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if 0 in data[:2]:  # UTF-16 with no mark
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")
