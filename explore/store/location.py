"""Parses `--db`, which names an SQLite file or a PostgreSQL server.

The command line imports this module for its defaults, so it does not import SQLAlchemy. Nor could
`sqlalchemy.make_url` do the job: it shows the rest of a password that holds a bare @, shows
`?password=`, and rejects libpq's lists of hosts. PostgreSQL URLs go to libpq as they are.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, unquote, unquote_to_bytes

from explore.errors import InputError

StrPath: TypeAlias = str | os.PathLike[str]

DEFAULT_DB = "studies.db"
DEFAULT_OUT = "out"

_POSTGRES_SCHEME = re.compile(r"(?i)\s*postgres(ql)?(\+\w+)?:/{1,2}")  # a Path keeps one slash
# The password runs to the last @, unless that is in a parameter after the host and database name.
_USER_PASSWORD = re.compile(
    r"(?s)^(?!postgresql://([^@/?:]*@)?[^@/?]*/[^@?]*\?\w+=)(?P<user>postgresql://[^:/?]*):"
    r"(?P<secret>.*?)@(?=[^@?]*\?\w+=|[^@]*$)"
)
# A secret runs to the next parameter, so it may hold a bare &.
_SECRET_PARAMETER = re.compile(
    r"(?is)(?P<name>\w*(password|secret|_key))=(?P<secret>.*?)(?P<end>&(?=\w+=)|&?\Z)"
)
# Hosts and ports that are followed by parameters, with no database name in between.
_HOSTS_BEFORE_PARAMETERS = re.compile(
    r"^postgresql://([^@/?]*@)?([\w.%,-]|:\d+|\[.*?\])*(?=\?\w+=)"
)


@dataclass(frozen=True)
class PostgresUrl:
    """A PostgreSQL URL. Only the field `url` holds its password; `str` and `repr` leave it out."""

    url: str = field(repr=False)

    def __str__(self) -> str:
        """Returns the URL without secrets, which still connects if ~/.pgpass has the password."""
        without_password = _USER_PASSWORD.sub(r"\g<user>@", self.url)
        return _SECRET_PARAMETER.sub("", without_password).rstrip("?&")

    def redact(self, text: str) -> str:
        """Returns `text` with *** for the URL's secrets, which libpq's errors may quote."""
        matches = [*_USER_PASSWORD.finditer(self.url), *_SECRET_PARAMETER.finditer(self.url)]
        secrets = [match["secret"] for match in matches if match["secret"]]
        for secret in [*secrets, *map(unquote, secrets)]:
            text = text.replace(secret, "***")
        return text


def locate(db: StrPath) -> Path | PostgresUrl:
    """Returns the SQLite file or the PostgreSQL URL that `db`, the value of `--db`, names."""
    text = os.fspath(db)
    if scheme := _POSTGRES_SCHEME.match(text):
        return PostgresUrl(_escape_secrets(f"postgresql://{text[scheme.end() :].strip()}"))
    if "://" in text or "password=" in text:
        dialect, _, text = text.partition(":///")
        if dialect != "sqlite" or text in ("", ":memory:"):
            raise InputError("--db: give a path, sqlite:///PATH or postgresql://USER@HOST/NAME")
    path = Path(text).expanduser()
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file, such as {path / DEFAULT_DB}")
    return path


def may_exist(db: StrPath) -> bool:
    """Returns whether `db` names an existing file or a server. No server is contacted."""
    location = locate(db)
    return isinstance(location, PostgresUrl) or location.exists()


def _escape_secrets(url: str) -> str:
    """Percent-encodes the secrets, since libpq would take what follows a bare @ for the host."""
    before, mark, parameters = url.partition("?")
    if _SECRET_PARAMETER.search(parameters):
        parameters = _SECRET_PARAMETER.sub(
            lambda match: f"{match['name']}={_escape(match['secret'])}{match['end']}", parameters
        )
        # libpq looks for the @ of a user name up to the first slash, even among the parameters.
        url = _HOSTS_BEFORE_PARAMETERS.sub(r"\g<0>/", before + mark + parameters)
    if match := _USER_PASSWORD.match(url):
        return f"{match['user']}:{_escape(match['secret'])}@{url[match.end() :]}"
    return url


def _escape(secret: str) -> str:
    return quote(unquote_to_bytes(secret), safe="")
