"""What holds on every kind of database."""

import shutil
from pathlib import Path

import optuna
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import explore
from explore import InputError, export, forecast, import_csv, run, status
from explore.store import schema
from explore.store.artifacts import folder_name
from explore.store.database import Database
from explore.store.writer import open_writer
from tests.helpers import ROOT, TINY_SPACE, execute, url_of

TABLES = ("trials", "checkpoints", "matches", "ledger", "iterations", "meters", "attempts")


def test_the_migrations_make_the_declared_schema(empty_db):
    with Database(empty_db, create=True).transaction() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_new_file_has_the_tables_and_indexes_that_the_release_made(tmp_path):
    def layout(path):
        names = execute(path, "SELECT name FROM sqlite_master WHERE tbl_name LIKE 'az%'")
        pragmas = ("table_info", "foreign_key_list", "index_info")
        return {
            (name, pragma): execute(path, f"PRAGMA {pragma}({name})")
            for (name,) in names
            for pragma in pragmas
        }

    released = shutil.copy(ROOT / "tests/data/stored" / schema.REVISION / "studies.db", tmp_path)
    Database(tmp_path / "new.db", create=True)
    assert layout(tmp_path / "new.db") == layout(Path(released))


def test_optuna_opens_the_study_and_agrees_with_our_tables(db, tmp_path):
    study = optuna.load_study(study_name="tiny", storage=url_of(db))
    ours = export("trials", db=db)
    assert [(trial.number, trial.params, trial.value) for trial in study.trials] == [
        (row.trial, {"board": row.board, "depth": row.depth}, row.win_rate)
        for row in ours.itertuples()
    ]
    assert study.best_value == explore.report(db=db, out=tmp_path)["best"][0]["win_rate"]


def test_someone_elses_optuna_study_is_left_alone(empty_db, tmp_path, load):
    db = empty_db.with_name("theirs.db") if isinstance(empty_db, Path) else empty_db
    theirs = optuna.create_study(study_name="tiny", storage=url_of(db))
    theirs.optimize(lambda trial: 0, n_trials=1)
    with pytest.raises(InputError, match="another program's Optuna study"):
        run(load(TINY_SPACE), db=db, out=tmp_path)
    assert len(theirs.trials) == 1


def test_a_study_has_one_writer_at_a_time(db, tmp_path, load):
    space = load(TINY_SPACE)
    with open_writer(Database(db), space, tmp_path):
        assert Database(db).backend.is_locked("tiny")
        with pytest.raises(InputError, match="another process"):
            run(space, db=db, out=tmp_path)
        run(load(TINY_SPACE, {"name": "other"}), db=db, out=tmp_path, max_trials=0, report=False)
    assert not Database(db).backend.is_locked("tiny")
    assert [study["study"] for study in status(db=db)] == ["tiny", "other"]


def test_optuna_is_told_what_a_killed_driver_had_not_told_it(db, tmp_path, load):
    execute(db, "UPDATE trials SET state = 'RUNNING' WHERE number = 1")
    execute(db, "DELETE FROM trial_values WHERE trial_id = 2")
    study = optuna.load_study(study_name="tiny", storage=url_of(db))
    study.ask()
    run(load(TINY_SPACE), db=db, out=tmp_path, report=False)
    assert [trial.value for trial in study.trials] == [*export("trials", db=db).win_rate, None]
    assert study.trials[-1].state.name == "FAIL"


def test_an_empty_study_has_empty_tables_and_any_name(db, tmp_path, load):
    name = "../'; DROP TABLE trials; [bold]$x 100%s"
    summary = run(
        load(TINY_SPACE, {"name": f'"{name}"'}), db=db, out=tmp_path / "new", max_trials=0
    )
    assert (summary["best"], summary["plot"], summary["full_space"]) == ([], None, None)
    assert "None yet" in Path(summary["report"]).read_text()
    assert [path.name for path in (tmp_path / "new").iterdir()] == [folder_name(name)]
    assert [study["study"] for study in status(db=db)] == ["tiny", name]
    for table in TABLES:
        empty, full = (export(table, db=db, study=study) for study in (name, "tiny"))
        assert (len(empty), list(empty)) == (0, list(full))
    with pytest.raises(InputError, match="choose a study with --study"):
        export("trials", db=db)


@pytest.mark.slow
def test_a_study_is_played_from_probed_and_joined_by_an_imported_one(db, tmp_path, load):
    played = explore.match("hive", "trial:0", "random", games=2, db=db)
    assert played["wins"] + played["draws"] + played["losses"] == 2
    forecast(load(TINY_SPACE, {"depth": "[1, 2, 3]"}), db=db, probe="2s", workers=1)
    assert len(export("probes", db=db)) > 0
    (tmp_path / "runs.csv").write_text("depth,wins,losses\n1,2,3\n2,3,2\n")
    import_csv(tmp_path / "runs.csv", db=db)
    assert export("trials", db=db, study="runs").win_rate.tolist() == [0.4, 0.6]


def test_different_names_get_different_folders():
    assert len({folder_name(name) for name in ["a b", "a/b", "a-b", ".", ".."]}) == 5
