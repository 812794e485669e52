"""What is particular to a PostgreSQL server: URLs, passwords and lost connections."""

import socket
import subprocess
import sys
import uuid
from urllib.parse import quote

import pytest
import sqlalchemy as sa

from explore import InputError, export, run, status
from explore.store.location import locate
from tests.helpers import (
    EXPLORE,
    PATIENCE_SECONDS,
    TINY_SPACE,
    command,
    command_process,
    execute,
    is_gone,
    last_weights,
    wait_for,
    workers_of,
)

pytestmark = pytest.mark.slow

SECRET = "hunter2"


def test_a_server_holds_what_a_file_does(swept, swept_on_server):
    for table, columns in {
        "trials": ["board", "depth", "seed", "state", "win_rate", "iterations"],
        "checkpoints": ["trial", "checkpoint", "wins", "draws", "losses"],
        "iterations": ["trial", "iteration", "samples", "policy_loss"],
    }.items():
        ours, theirs = (export(table, db=each.db) for each in (swept_on_server, swept))
        assert ours.dtypes.equals(theirs.dtypes)
        assert ours[columns].equals(theirs[columns])

    ours, theirs = (export("ledger", db=each.db) for each in (swept_on_server, swept))
    assert ours.dtypes.equals(theirs.dtypes)
    our_work, their_work = (
        ledger.query("work > 0").groupby(["trial", "attempt", "phase"]).work.sum()
        for ledger in (ours, theirs)
    )
    assert len(our_work) >= 4 * 3 and our_work.equals(their_work)
    meters = export("meters", db=swept_on_server.db)
    charged = meters.meter_energy_mwh.sum() - meters.other_energy_mwh.sum()
    assert ours.energy_mwh.sum() == pytest.approx(charged) and charged > 0
    assert last_weights(swept_on_server.folder, db=swept_on_server.db) == last_weights(swept.folder)
    assert not list(swept_on_server.folder.glob("*.db*"))


def test_the_password_is_in_nothing_that_is_printed_or_written(swept_on_server, tmp_path):
    db, output = swept_on_server.db, swept_on_server.output
    for arguments in (["status", "--json"], ["report"], ["export", "meters"]):
        done = command_process(*arguments, "--db", db, cwd=tmp_path)
        output += done.stdout + done.stderr
    output += command_process(
        "report", "--study", "none", "--db", db, cwd=tmp_path, status=2
    ).stderr
    url = sa.make_url(db)
    assert url.database in output and url.password not in output
    files = [path for top in (swept_on_server.folder, tmp_path) for path in top.rglob("*.*")]
    assert any(path.name == "report.html" for path in files)
    assert not [path for path in files if url.password.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (f"postgresql://ann:{SECRET}@host/db", "postgresql://ann@host/db"),
        (f" POSTGRES://ann:{SECRET}@[::1]:5433/db\n", "postgresql://ann@[::1]:5433/db"),
        (f"postgresql+psycopg://ann:a@/#?:{SECRET}@host/db", "postgresql://ann@host/db"),
        (f"postgresql://host/db?password={SECRET}&user=a@b", "postgresql://host/db?user=a@b"),
        (f"postgresql://host:1/db?sslpassword=@{SECRET}", "postgresql://host:1/db"),
        (f"postgresql://host:5432?password=ab@{SECRET}", "postgresql://host:5432/"),
        (f"postgresql://host?user=a@b&password=c@&{SECRET}", "postgresql://host/?user=a@b"),
        (f"postgresql://a@[::1]:1?password=/{SECRET}@&port=2", "postgresql://a@[::1]:1/?port=2"),
        ("postgresql://ann@host:1/db?user=a@b", "postgresql://ann@host:1/db?user=a@b"),
    ],
)
def test_a_url_is_shown_without_its_password(given, shown):
    assert str(locate(given)) == shown
    assert SECRET not in repr(locate(given))


def test_a_password_may_be_typed_as_it_is_or_escaped(server, empty_url):
    role, password, url = f"az_{uuid.uuid4().hex}", "p@ss/w#rd? é", sa.make_url(empty_url)
    execute(server, f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    try:
        for typed in (password, quote(password, safe="")):
            assert (
                status(db=f"postgres://{role}:{typed}@{url.host}:{url.port}/{url.database}") == []
            )
    finally:
        execute(server, f"DROP ROLE {role}")


def refusal(db, load, folder):
    with pytest.raises(InputError) as raised:
        run(load(TINY_SPACE), db=db, out=folder / "out")
    assert SECRET not in str(raised.value) and not list(folder.glob("out/*/*"))
    return str(raised.value)


@pytest.mark.parametrize(("is_listening", "cause"), [(False, "refused"), (True, "timeout")])
@pytest.mark.slow
def test_a_server_that_cannot_be_reached_is_named(load, tmp_path, is_listening, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        place = f"127.0.0.1:{silent.getsockname()[1]}/db"
        message = refusal(f"postgresql://ann:{SECRET}@{place}?connect_timeout=2", load, tmp_path)
    assert place in message and "cannot connect" in message and cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": SECRET}, "password authentication failed"),
        ({"database": "missing"}, '"missing" does not exist'),
        ({"query": {"sslmod": "require"}}, "sslmod"),
    ],
)
def test_a_mistake_in_the_url_is_named(server, load, tmp_path, change, cause):
    url = sa.make_url(server).set(**change).render_as_string(hide_password=False)
    assert cause in refusal(url, load, tmp_path)


@pytest.mark.parametrize(
    "mistyped",
    [
        "ann:{secret}@{place}?sslmode",
        "ann:{secret}@{place}?&ssl-mode=require",
        "ann@{place}&password={secret}",
        "ann@{place}?sslmode=require?password={secret}",
        "ann@{place}?password={secret}?r%et",
    ],
)
def test_a_mistyped_url_keeps_its_password_too(server, load, tmp_path, mistyped):
    url = sa.make_url(server)
    rest = mistyped.format(secret=SECRET, place=f"{url.host}:{url.port}/db")
    assert "cannot connect" in refusal(f"postgresql://{rest}", load, tmp_path)


def test_without_the_extra_the_user_is_told_of_it(load, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "explore.store.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "extra 'postgres'" in refusal(f"postgresql://ann:{SECRET}@127.0.0.1:9/", load, tmp_path)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE az_version SET version_num = '9999'", "newer az-explore"),
        ("DROP TABLE az_probes", "no table az_probes"),
    ],
)
def test_a_newer_or_damaged_database_is_refused(swept_url, load, tmp_path, statement, cause):
    execute(swept_url, statement)
    assert cause in refusal(swept_url, load, tmp_path)


def test_another_programs_tables_are_left_alone(empty_url, load, tmp_path):
    execute(empty_url, "CREATE TABLE trials (patient TEXT)")
    assert "another program's" in refusal(empty_url, load, tmp_path)
    query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert execute(empty_url, query) == [("trials",)]


def test_a_driver_that_loses_its_connection_stops_and_the_study_goes_on(empty_url, tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    flags = ["run", "tiny.yaml", "--db", empty_url, "--workers", "1", "--no-report"]
    flags += ["--set", "depth=1", "--budget", "4s", "--snapshot-every", "0.2s", "--rating", "0"]
    with subprocess.Popen([*EXPLORE, *flags], cwd=tmp_path, stderr=subprocess.PIPE) as driver:
        wait_for(lambda: "snapshot" in set(export("ledger", db=empty_url).phase))
        (worker,) = workers_of(driver)
        ours = "datname = current_database() AND application_name = 'az-explore'"
        execute(empty_url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")
        message = driver.communicate(timeout=PATIENCE_SECONDS)[1].decode()
    assert driver.returncode == 1 and is_gone(worker)
    assert "give the same command again" in message and "Traceback" not in message
    command(*flags, cwd=tmp_path)
    attempts = export("attempts", db=empty_url)
    assert attempts.state.tolist() == ["lost", "complete", "complete"]
    assert attempts.from_iterations[1] > 0
