"""The store's tests run on a file, and on the PostgreSQL server that a variable names, if any."""

import os
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from tests.helpers import TINY_SPACE, command_process, execute

VARIABLE = "AZ_EXPLORE_TEST_POSTGRES"
DATABASES = [
    pytest.param("file", id="sqlite"),
    pytest.param("url", id="postgres", marks=pytest.mark.slow),
]


@pytest.fixture(scope="session")
def server():
    if not (url := os.environ.get(VARIABLE)):
        pytest.skip(f"{VARIABLE} names no server; try `.ci/with-postgres make test-all`")
    return url


@contextmanager
def database_on(server, like=None):
    name, template = f"az_test_{uuid.uuid4().hex}", like and sa.make_url(like).database
    execute(server, f"CREATE DATABASE {name} TEMPLATE {template or 'template0'}")
    yield sa.make_url(server).set(database=name).render_as_string(hide_password=False)
    execute(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def swept_on_server(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept-on-server")
    (folder / "tiny.yaml").write_text(TINY_SPACE)
    with database_on(server) as db:
        done = command_process("run", "tiny.yaml", "--workers", 1, "--db", db, cwd=folder)
        yield SimpleNamespace(folder=folder, db=db, output=done.stdout + done.stderr)


@pytest.fixture
def empty_url(server):
    with database_on(server) as db:
        yield db


@pytest.fixture
def swept_url(server, swept_on_server):
    with database_on(server, like=swept_on_server.db) as db:
        yield db


@pytest.fixture
def swept_file(swept_copy):
    return swept_copy / "studies.db"


@pytest.fixture
def empty_file(tmp_path):
    return tmp_path / "100% new?.db"


@pytest.fixture(params=DATABASES)
def db(request):
    """The test's own copy of the tiny study."""
    return request.getfixturevalue(f"swept_{request.param}")


@pytest.fixture(params=DATABASES)
def empty_db(request):
    return request.getfixturevalue(f"empty_{request.param}")
