import sqlite3
from contextlib import closing
from pathlib import Path

import optuna
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from explore import InputError, export, forecast, run, status
from explore.store import schema
from explore.store.database import Database
from explore.store.files import folder_name
from explore.store.recorder import recording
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
    for table in ("probes", "imported", "tables", "origins", "readings"):
        execute(db, f"DROP TABLE az_{table}")
    execute(db, "UPDATE az_version SET version_num = '0001'")
    for table in ("trials", "checkpoints", "matches", "ledger"):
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


def test_a_newer_database_or_another_file_is_refused_untouched(swept_copy, load):
    newer, other = swept_copy / "studies.db", swept_copy / "tiny.yaml"
    execute(newer, "UPDATE az_version SET version_num = '9999'")
    for path, message in [(newer, "newer az-explore"), (other, "not a database")]:
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            run(load(TINY_SPACE), db=path, out=swept_copy)
        assert path.read_bytes() == before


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
    for table in ("trials", "checkpoints", "matches", "ledger", "iterations", "meters"):
        empty, full = (export(table, db=db, study=study) for study in (name, "tiny"))
        assert (len(empty), list(empty)) == (0, list(full))
    with pytest.raises(InputError, match="choose a study with --study"):
        export("trials", db=db)


def test_different_names_get_different_folders():
    assert len({folder_name(name) for name in ["a b", "a/b", "a-b", ".", ".."]}) == 5
