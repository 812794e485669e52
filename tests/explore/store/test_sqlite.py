"""What only an SQLite file can suffer: damage, and network file systems."""

import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
import sqlalchemy as sa
from filelock import FileLock, Timeout

from explore import InputError, forecast, import_csv, run
from explore.sweep.driver import Driver
from tests.helpers import TINY_SPACE, execute


def scribble(path):
    """Overwrites a page that no command reads before it has written."""
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'trial_params'"
        (page,), (size,) = (connection.execute(q).fetchone() for q in (query, "PRAGMA page_size"))
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def make_anothers(path):
    path.unlink()
    execute(path, "CREATE TABLE trials (patient TEXT)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda db: execute(db, "UPDATE az_version SET version_num = '9999'"), "newer az-explore"),
        (lambda db: db.write_text(TINY_SPACE * 9), "not a database"),
        (lambda db: db.write_text("\n"), "not a database"),
        (lambda db: db.write_bytes(db.read_bytes()[:-10_000]), "damaged|malformed"),
        (scribble, "damaged|malformed"),
        (lambda db: execute(db, "DROP TABLE az_probes"), "no (such )?table:? az_probes"),
        (make_anothers, "another program's"),
    ],
    ids=["newer", "text", "one byte", "cut short", "scribbled", "a table short", "another's"],
)
def test_a_file_that_is_no_sound_database_of_ours_is_refused_untouched(
    swept_copy, load, spoil, cause
):
    spoil(db := swept_copy / "studies.db")
    (swept_copy / "runs.csv").write_text("depth,wins,losses\n1,2,3\n2,3,2\n")
    before, space = db.read_bytes(), load(TINY_SPACE, {"repeats": 2})
    for write in (
        lambda: run(space, db=db, out=swept_copy),
        lambda: forecast(space, db=db, probe="1s"),
        lambda: import_csv(swept_copy / "runs.csv", db=db),
    ):
        with pytest.raises(InputError, match=cause):
            write()
        assert db.read_bytes() == before


@pytest.mark.parametrize(("kind", "journal"), [("ext4", "wal"), ("nfs4", "delete")])
def test_on_a_network_there_is_no_shared_memory_and_the_user_is_told(
    swept_copy, load, monkeypatch, capsys, kind, journal
):
    db, seen = swept_copy / "studies.db", []
    mounts = {"/": "xfs", str(swept_copy): kind, f"{swept_copy}/studies": "cifs"}
    table = [SimpleNamespace(mountpoint=point, fstype=each) for point, each in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)

    def journal_mode():
        with closing(sqlite3.connect(db)) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()[0]

    monkeypatch.setattr(Driver, "run", lambda driver: seen.append(journal_mode()))
    run(load(TINY_SPACE, {"repeats": 2}), db=db, out=swept_copy, report=False)
    assert (seen, journal_mode()) == ([journal], "delete")
    assert ("network file system (nfs4)" in capsys.readouterr().err) == (kind == "nfs4")


def test_no_two_processes_commit_at_once_so_that_none_meets_the_wal_reset_bug(load, tmp_path):
    db, unguarded, commits = tmp_path / "studies.db", [], []
    rival = FileLock(f"{db}.lock", blocking=False)

    def on_commit(connection):
        if connection.connection.total_changes > connection.info.get("changes", 0):
            connection.info["changes"] = connection.connection.total_changes
            commits.append(connection.engine)
            with suppress(Timeout), rival:
                unguarded.append(connection)

    sa.event.listen(sa.Engine, "commit", on_commit)
    try:
        run(load(TINY_SPACE), db=db, out=tmp_path, max_trials=1, report=False, quiet=True)
    finally:
        sa.event.remove(sa.Engine, "commit", on_commit)
    assert len(set(commits)) == 2 and not unguarded  # our engine, and Optuna's
