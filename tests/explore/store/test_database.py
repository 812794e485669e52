import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import optuna
import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from explore import InputError, export, forecast, import_csv, run, status
from explore.store import schema
from explore.store.database import Database
from explore.store.files import folder_name
from explore.store.recorder import recording
from explore.sweep.driver import Driver
from tests.helpers import TINY_SPACE


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_the_migrations_make_the_declared_schema(tmp_path):
    with Database(tmp_path / "100% new?.db", create=True).transaction() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_database_of_the_first_schema_opens_whole(swept, swept_copy, load):
    db = swept_copy / "studies.db"
    added = {
        "meters": "hardware profile versions",
        "iterations": "self_play_work train_work gate_work",
    }
    for table, columns in added.items():
        for column in columns.split():
            execute(db, f"ALTER TABLE az_{table} DROP COLUMN {column}")
    for table in ("probes", "imported", "tables", "origins", "readings", "attempts", "snapshots"):
        execute(db, f"DROP TABLE az_{table}")
    execute(db, "DROP INDEX ix_az_matches_trial")
    execute(db, "UPDATE az_version SET version_num = '0001'")
    for table in ("trials", "checkpoints", "matches", "ledger", "attempts"):
        assert export(table, db=db).equals(export(table, db=swept.db))
    found = forecast(load(TINY_SPACE, {"repeats": 2}), db=db)
    assert "unrecorded processor" in found["measured"]["hardware"]
    assert found["node_hours"] > export("trials", db=db).node_hours.sum()


def test_optuna_opens_the_study_and_agrees_with_our_tables(swept):
    study = optuna.load_study(study_name="tiny", storage=f"sqlite:///{swept.db}")
    ours = export("trials", db=swept.db)
    assert [(trial.number, trial.params, trial.value) for trial in study.trials] == [
        (row.trial, {"board": row.board, "depth": row.depth}, row.win_rate)
        for row in ours.itertuples()
    ]
    assert study.best_value == swept.summary["best"][0]["win_rate"]


def scribble(path):
    """Over a page that no command reads before it has written."""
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

    monkeypatch.setattr(Driver, "_hire", lambda driver, count: seen.append(journal_mode()))
    run(load(TINY_SPACE, {"repeats": 2}), db=db, out=swept_copy, report=False)
    assert (seen, journal_mode()) == ([journal], "delete")
    assert ("network file system (nfs4)" in capsys.readouterr().err) == (kind == "nfs4")


def test_someone_elses_optuna_study_is_left_alone(tmp_path, load):
    db = tmp_path / "theirs.db"
    theirs = optuna.create_study(study_name="tiny", storage=f"sqlite:///{db}")
    theirs.optimize(lambda trial: 0, n_trials=1)
    with pytest.raises(InputError, match="another program's Optuna study"):
        run(load(TINY_SPACE), db=db, out=tmp_path)
    assert len(theirs.trials) == 1


def test_a_study_has_one_writer_at_a_time(swept_copy, load):
    db, space = swept_copy / "studies.db", load(TINY_SPACE)
    with (
        recording(Database(db), space, swept_copy),
        pytest.raises(InputError, match="another process"),
    ):
        run(space, db=db, out=swept_copy)


def test_optuna_is_told_what_a_killed_driver_had_not_told_it(swept_copy, load):
    db = swept_copy / "studies.db"
    execute(db, "UPDATE trials SET state = 'RUNNING' WHERE number = 1")
    execute(db, "DELETE FROM trial_values WHERE trial_id = 2")
    study = optuna.load_study(study_name="tiny", storage=f"sqlite:///{db}")
    study.ask()
    run(load(TINY_SPACE), db=db, out=swept_copy)
    assert [trial.value for trial in study.trials] == [*export("trials", db=db).win_rate, None]
    assert study.trials[-1].state.name == "FAIL"


def test_an_empty_study_has_empty_tables_and_any_name(swept_copy, load):
    db, name = swept_copy / "studies.db", "../'; DROP TABLE trials; [bold]$x"
    summary = run(
        load(TINY_SPACE, {"name": f'"{name}"'}), db=db, out=swept_copy / "new", max_trials=0
    )
    assert (summary["best"], summary["plot"], summary["full_space"]) == ([], None, None)
    assert "None yet" in Path(summary["report"]).read_text()
    assert [path.name for path in (swept_copy / "new").iterdir()] == [folder_name(name)]
    assert [study["study"] for study in status(db=db)] == ["tiny", name]
    for table in ("trials", "checkpoints", "matches", "ledger", "iterations", "meters", "attempts"):
        empty, full = (export(table, db=db, study=study) for study in (name, "tiny"))
        assert (len(empty), list(empty)) == (0, list(full))
    with pytest.raises(InputError, match="choose a study with --study"):
        export("trials", db=db)


def test_different_names_get_different_folders():
    assert len({folder_name(name) for name in ["a b", "a/b", "a-b", ".", ".."]}) == 5
