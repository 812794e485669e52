"""Where a database is, and what can go wrong there."""

import os
import re
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, unquote, unquote_to_bytes

from explore.errors import InputError

StrPath: TypeAlias = str | os.PathLike[str]

DEFAULT_DB = "studies.db"
DEFAULT_OUT = "out"

_SERVER = re.compile(r"(?i)\s*postgres(ql)?(\+\w+)?:/{1,2}")  # a Path keeps only one slash
# Up to the last @, unless that is in a parameter which follows a host and a database's name.
_PASSWORD = re.compile(
    r"(?s)^(?!postgresql://([^@/?:]*@)?[^@/?]*/[^@?]*\?\w+=)(?P<user>postgresql://[^:/?]*):"
    r"(?P<secret>.*?)@(?=[^@?]*\?\w+=|[^@]*$)"
)
_SECRET = re.compile(r"(?i)\w*(password|secret|_key)=(?P<secret>[^&]*)&?")


@dataclass(frozen=True)
class PostgresUrl:
    """A PostgreSQL URL. Only `url` gives its password away."""

    url: str = field(repr=False)

    def __str__(self) -> str:
        """With no password, and good for a command wherever that is in ~/.pgpass."""
        return _SECRET.sub("", _PASSWORD.sub(r"\g<user>@", self.url)).rstrip("?&")

    def hidden(self, text: str) -> str:
        """The client library and the server quote what they cannot make sense of."""
        found = [
            m["secret"] for pattern in (_PASSWORD, _SECRET) for m in pattern.finditer(self.url)
        ]
        found += map(unquote, found.copy())
        return reduce(lambda text, secret: text.replace(secret, "***"), filter(None, found), text)


def locate(location: StrPath) -> Path | PostgresUrl:
    """The file or the server that `--db` names."""
    text = os.fspath(location)
    if match := _SERVER.match(text):
        return _server(f"postgresql://{text[match.end() :].strip()}")
    if "://" in text or "password=" in text:
        scheme, _, text = text.partition(":///")
        if scheme != "sqlite" or text in ("", ":memory:"):
            raise InputError("--db: give a path, sqlite:///PATH or postgresql://USER@HOST/NAME")
    path = Path(text).expanduser()
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file, such as {path / DEFAULT_DB}")
    return path


def may_exist(location: StrPath) -> bool:
    return isinstance(found := locate(location), PostgresUrl) or found.exists()


def _server(url: str) -> PostgresUrl:
    """A bare @ or / in a password would pass the rest of it off as a host, and so be shown."""
    if match := _PASSWORD.match(url):
        escaped = quote(unquote_to_bytes(match["secret"]), safe="")
        url = f"{match['user']}:{escaped}@{url[match.end() :]}"
    return PostgresUrl(url)
