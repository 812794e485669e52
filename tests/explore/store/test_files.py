"""A study's files, when its database is copied or they are lost."""

import shutil
from pathlib import Path

import pytest

import explore
from explore import InputError
from tests.helpers import TINY_SPACE, table

OPTIONS = {"workers": 1, "rating": 0, "quiet": True, "report": False}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.slow
def test_a_copy_of_a_database_writes_over_no_file_of_the_original(
    load, tmp_path, monkeypatch, is_restored
):
    monkeypatch.chdir(tmp_path)
    explore.run(load(TINY_SPACE), max_trials=1, **OPTIONS)
    shutil.copy("studies.db", "copy.db")
    explore.run(load(TINY_SPACE), **OPTIONS)
    before, original, copy = files_in(Path("out")), "studies.db", "copy.db"
    if is_restored:
        original, copy = shutil.move(original, "aside.db"), shutil.move(copy, original)
    explore.run(load(TINY_SPACE, {"depth": [3, 4]}), db=copy, **OPTIONS)
    assert files_in(Path("out")).items() > before.items()
    ours, theirs = (explore.export("checkpoints", db=db) for db in (original, copy))
    assert set(ours.weights) & set(theirs.weights) == set(ours.query("trial == 0").weights)
    assert explore.export("attempts", db=copy).folder[1].endswith("/trial-1-2")
    for db in (original, copy):
        assert explore.match("hive", "trial:1", "random", games=2, db=db)["games"] == 2


def test_two_databases_with_one_study_name_keep_a_report_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, wins in (("a", 6), ("b", 9)):
        Path("runs.csv").write_text(f"depth,wins,losses\n1,{wins},1\n")
        explore.import_csv("runs.csv", db=f"{name}.db", study="runs")
    first = Path(explore.report(db="a.db")["report"])
    page = first.read_bytes()
    assert Path(explore.report(db="b.db")["report"]) == Path("out/runs.2/report.html")
    assert first.read_bytes() == page
    Path("a.db").rename("renamed.db")
    assert Path(explore.report(db="renamed.db")["report"]) == first


@pytest.mark.slow
def test_lost_weights_stop_only_their_own_games_and_the_report_names_them(swept_copy):
    places = {"db": swept_copy / "studies.db", "out": swept_copy / "out"}
    (trial,) = explore.rate(**places, quiet=True)["best"][0]["trials"]
    weights = table(swept_copy, "checkpoints").query(f"trial == {trial}").weights.iloc[-1]
    (swept_copy / weights).unlink()
    rated = explore.rate(**places, quiet=True)
    assert rated["games"]["confirmation"] > 0
    assert len(rated["failures"]) == 1 and "weights are missing" in rated["failures"][0]
    answer = {each["topic"]: each for each in explore.report(**places)["answer"]}
    assert weights in answer["Missing weights"]["items"][0]

    shutil.rmtree(places["out"])
    with pytest.raises(InputError, match="weights are missing"):
        explore.rate(**places, quiet=True)
