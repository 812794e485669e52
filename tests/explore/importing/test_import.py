"""CSV files as people save them, and our own exports."""

import gzip
import json
import re

import pandas as pd
import pytest

from explore import InputError, export, forecast, import_csv, match, rate, report, run, status
from explore.importing.headings import HeadingMap
from explore.importing.sheet import read_csv
from explore.store.database import Database
from tests.helpers import TINY_SPACE, command

CLEAN = """\
board,learning_rate,symmetry,note,repeat,win_rate,games,node_hours
simple,0.001,true,café,1,0.68,50,1.5
simple,0.001,true,café,2,0.5,50,1.25
binary_planes,0.004,false,a b,1,0.9,1250,1200.5
"""


@pytest.fixture
def imported(tmp_path):
    """Imports text or bytes, and returns the study's trials."""
    names = iter(range(99))

    def imported(content, table="trials", **columns):
        (path := tmp_path / "runs.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        name = f"study {next(names)}"
        import_csv(path, study=name, columns=columns, db=tmp_path / "s.db")
        return export(table, db=tmp_path / "s.db", study=name)

    return imported


def test_a_run_that_won_no_game_has_a_result(imported):
    trials = imported("a,wins,games\n1,0,100\n2,5,100\n3,,100\n4,0,0\n")
    assert trials.win_rate.fillna(-1).tolist() == [0, 0.05, -1, -1]


def test_a_clean_file_gives_its_own_values(imported):
    trials = imported(CLEAN)
    assert trials.iloc[2].dropna().drop(["win_rate_low", "win_rate_high"]).to_dict() == {
        **{"trial": 2, "state": "complete", "repeat": 1, "board": "binary_planes"},
        **{"learning_rate": 0.004, "symmetry": False, "note": "a b", "wins": 1125, "games": 1250},
        **{"win_rate": 0.9, "objective": 0.9, "node_hours": 1200.5},
    }
    assert trials[["draws", "losses", "energy_mwh", "train_seconds"]].isna().all(axis=None)


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "semicolons and decimal commas": EUROPEAN,
    "their thousands": EUROPEAN.replace("1250;1200,5", "1.250;1.200,50"),
    "spaced thousands": EUROPEAN.replace("1250;1200,5", "1\u00a0250;1\u202f200,5"),
    "quoted thousands": CLEAN.replace("1250,1200.5", '"1,250","1,200.5"'),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "a mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "Excel's Unicode text": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "a title": f'sep=;\n"Wins; by board, 2026";;;\n\n{EUROPEAN}',
    "a title that names a result": f"Score, by design\n{CLEAN}",
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,,,,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "other case": f"{HEADER.title().replace('_', ' ')}\n{BODY}".replace("true", "TRUE")
    .replace("simple", "Simple", 1)
    .replace("binary_planes", "Binary Planes"),
    "percentages": CLEAN.replace("0.68", "68%").replace("0.5,", "50.0 %,").replace("0.9", "90%"),
    "bare percentages": CLEAN.replace("win_rate", "Win rate (%)")
    .replace("0.68", "68")
    .replace("0.5,", "50,")
    .replace("0.9", "90"),
    "pasted from the web": f"```\n{CLEAN}```".replace("a b", "a\u00a0b").replace("4", "\uff14"),
    "exponents": CLEAN.replace("0.001", "1.00E-03"),
    "an index": "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ),
    "a second header, a note and a sum": f"{CLEAN}{HEADER}\nTotal,,,,,,1350,1203.25\nRun in May\n",
    "seconds": CLEAN.replace("node_hours", "Seconds")
    .replace(",1.5", ",5400")
    .replace("1.25", "4500")
    .replace("1200.5", "4321800"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(imported, form):
    pd.testing.assert_frame_equal(imported(SAVED[form]), imported(CLEAN))


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_short_file_is_read_in_each_documented_encoding(tmp_path, encoding):
    """Statistics mislead on so few bytes: `€5` in UTF-8 looks more like Windows-1252."""
    for value in ("café", "€5", "ÅÄÖ", "±½°", "Ü", "Bob\u2019s", "œ™"):
        for text in (f"a,wins,losses\n{value},1,2", f"{value}\r\nwins;losses;a\r\n1;2;{value}\r\n"):
            (path := tmp_path / "runs.csv").write_bytes(text.encode(encoding))
            sheet = read_csv(path, HeadingMap({}, None).is_header, None)
            assert (sheet.encoding, value in sheet.rows[0].cells) == (encoding, True)


def test_a_file_of_plain_letters_has_label_ascii(tmp_path):
    (path := tmp_path / "runs.csv").write_text("a,wins,losses\nx,1,2\n")
    assert import_csv(path, db=tmp_path / "s.db")["encoding"] == "ascii"


def test_the_encoding_is_reported_and_may_be_given(tmp_path):
    (path := tmp_path / "runs.csv").write_bytes("a,wins,losses\nλήψη,1,2".encode("cp1253"))
    db = tmp_path / "s.db"
    assert import_csv(path, study="guessed", db=db)["encoding"] == "cp1252"
    result = import_csv(path, study="given", encoding="Windows-1253", db=db)
    assert (result["encoding"], result["fixed"]) == ("cp1253", {"a": "λήψη"})
    flags = ["--db", db, "--encoding", "greek"]
    assert "read as iso8859-7" in command("import", path, *flags, cwd=tmp_path).stdout
    commands = Database(db).study("given").reproduction("space.yaml").commands
    assert commands[0] == ["import", "runs.csv", "--encoding=cp1253"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (CLEAN.encode("cp1252"), "utf-8", "not a text file in utf-8"),
        (CLEAN.encode(), "utf-9", "--encoding: 'utf-9' is unknown"),
        (CLEAN.encode(), "base64", "--encoding: 'base64' is unknown"),
        (gzip.compress(CLEAN.encode(), mtime=0), None, "not a text file"),
    ],
    ids=["wrong", "unknown", "not for text", "binary"],
)
def test_a_file_that_cannot_be_decoded_is_refused(tmp_path, content, encoding, message):
    (path := tmp_path / "runs.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        import_csv(path, encoding=encoding, db=tmp_path / "s.db")


def test_other_names_are_mapped_and_units_converted(imported):
    text = "Net,Won,Lost,Run,Power use\nA,7,3,x,2\nB,4,6,y,500\n"
    trials = imported(text, Won="wins", losses="Lost", Run="", **{"Power use": "Energy (kWh)"})
    assert trials[["net", "wins", "draws", "losses", "energy_mwh"]].to_numpy().tolist() == [
        ["A", 7, 0, 3, 0.002],
        ["B", 4, 0, 6, 0.5],
    ]
    assert "run" not in trials
    assert imported("a,wins,losses,energy\n1,1,1,3.6 MJ").energy_mwh[0] == pytest.approx(0.001)


def test_one_columns_commas_do_not_change_anothers_numbers(imported):
    assert imported('layers,wins,losses,node_hours\n"64,64",3,4,1.250').node_hours[0] == 1.25


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("a,wins,losses\nx,3,4\ny,5,2\nTotal,8,6", 2),
        ("a,wins,losses\nx,3,4\ny,5,2\n,8,6", 2),
        ("a,b,win_rate,games\nx,1,0.6,5\ny,2,0.8,5\nTOTAL,3,1.4,10", 2),
        ("a;b;wins;losses\nx;1;3;4\ny;1;5;2\nSumme;;8;6\nAverage;;4;3", 2),
        ("pooling,wins,losses\nmax,3,4\nsum,5,2\nmean,4,3", 3),
        ("pooling,depth,wins,losses,seconds\nmean,2,3,4,\nmax,2,5,2,\nsum,2,8,6,", 3),
    ],
)
def test_totals_are_told_from_runs(imported, text, runs):
    assert len(imported(text)) == runs


def test_iterations_may_be_a_parameter_even_through_an_export(imported, tmp_path):
    trials = imported("iterations,wins,losses\n10,1,4\n100,4,1\n10,2,3")
    assert trials.repeat.tolist() == [0, 0, 1]
    pd.testing.assert_frame_equal(imported(trials.to_csv(index=False)), trials)
    assert (
        report(db=tmp_path / "s.db", study="study 1", out=tmp_path)["best"][0]["iterations"] == 100
    )


def test_checkpoints_in_any_order_are_gathered_into_trials(imported):
    text = "a,repeat,checkpoint,wins,games,node_hours\n"
    text += "x,0,2,9,10,4\ny,0,1,5,10,1\nx,0,0,1,10,0\nx,1,2,8,10,5"
    assert imported(text)[["a", "repeat", "wins", "node_hours"]].to_numpy().tolist() == [
        ["x", 0, 9, 4],
        ["y", 0, 5, 1],
        ["x", 1, 8, 5],
    ]
    assert imported(text, "checkpoints").checkpoint.tolist() == [0, 2, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row names a result"),
        ("a,mine,theirs\n1,2,3", "--column Mine=wins"),
        ("a,wins,losses\n", "row 1: there is no run below"),
        ("a,wins,Wins\n1,2,3", "columns 2 and 3 are both 'wins'"),
        ("a,wins,losses\n1,2,3\n0,5,2,3", "row 3: it has 4 cells, and the header 3"),
        ("a,wins,losses\n1,2,3\n1,2", "row 3: it has 2 cells"),
        ('wins,losses,a\n2,3,"x\n2,3,y', "row 2: a quote opens here"),
        (
            "title\n\na,wins,losses\n1,2,3\n2,many,-3",
            "row 5: wins: 'many' is not a number\n.*row 5: losses: -3",
        ),
        ("a,wins,losses\n1,2.5,3", "row 2: wins: 2.5 is not a whole number"),
        ("a,win_rate\n1,0.5", "row 2: the number of games is unknown"),
        ("a,wins,draws,losses\n1,5,,5", "row 2: the number of games is unknown"),
        (
            "a,win_rate,games\n1,68,50\n2,0.7,50",
            "row 3: win_rate: 0.7 may be a share or a percentage",
        ),
        ("a,win_rate,games\n1,168%,50", "row 2: win_rate: 168% is out of range"),
        ("a,wins,draws,losses,games\n1,5,0,4,10", "add up to 9, but games is 10"),
        ("a,wins,losses,win_rate\n1,5,5,0.8", "5 wins in 10 games is not a win rate of 0.8"),
        ("a\twins\tlosses\tnode_hours\n1\t5\t5\t1,250", "row 2: node_hours: 1,250 may be 1250 or"),
        ("a;wins;losses;node_hours\n1;5;5;1.250", "row 2: node_hours: 1.250 may be 1250 or"),
        ("r;sims;wins;losses\n0.001;1.600;3;2", "row 2: sims: 1.600 may be .*; write 1600 or 1.6"),
        ("a,score,games\n1,34.5,50", "row 2: score: 34.5 may be points or a percentage"),
        ("a,wins,losses,Energy (mWh)\n1,5,5,12", "may mean milli or mega"),
        ("a,wins,losses,energy\n1,5,5,12", "row 2: energy: 12 has no unit"),
        ("a,wins,losses,node_hours\n1,5,5,1e999", "row 2: node_hours: '1e999' is not a number"),
        ("a,state,wins,losses\n1,complte,5,5", "did you mean 'complete'"),
        (
            "trial,a,wins,losses\n1,x,5,5\n1,y,5,5",
            "row 3: it is of the same trial as row 2, but has other",
        ),
        ("a,checkpoint,wins,losses\n1,1,5,5\n1,1,6,4", "row 3: .* and not of another checkpoint"),
        (
            "a,checkpoint,wins,losses,seconds\n1,1,5,5,9\n1,2,6,4,8",
            "row 3: .* but later and cheaper",
        ),
        ("a,,wins,losses\n1,x,5,5", "row 2: column 2 has a value, but no heading"),
        ("opponent,side,purpose,wins,losses\nrandom,0,ladder,1,1", "a table of matches"),
        pytest.param("a,wins,losses\n" + "1,1,1\n" * 500_000, "limit of 200,000 rows", id="long"),
    ],
)
def test_a_doubtful_file_is_refused_by_row_and_cause(imported, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(text)
    assert not (tmp_path / "s.db").exists()


@pytest.mark.parametrize("table", ["trials", pytest.param("checkpoints", marks=pytest.mark.slow)])
def test_our_own_exports_come_back_unchanged(swept, tmp_path, table):
    written = command("export", table, cwd=swept.folder).stdout
    (tmp_path / "ours.csv").write_text(written)
    assert "imported 4 trials of 4 designs" in command("import", "ours.csv", cwd=tmp_path).stdout
    assert command("export", table, cwd=tmp_path).stdout == written
    again = json.loads(command("report", "--json", cwd=tmp_path).stdout)
    axes = ["board", "depth", "filters"]
    theirs, ours = (
        sorted(each["best"], key=lambda row: [row[axis] for axis in axes])
        for each in (again, swept.summary)
    )
    for imported_row, row in zip(theirs, ours, strict=True):
        for key in [*axes, "win_rate", "node_hours"]:
            assert imported_row[key] == pytest.approx(row[key])
        if table == "checkpoints":  # the model has the same results, but other draws
            for key in ["expected", "expected_low"]:
                assert imported_row[key] == pytest.approx(row[key], abs=0.025)


def test_the_reports_table_of_trials_imports_too(swept, imported):
    ours, theirs = (
        export("trials", db=swept.db),
        imported((swept.folder / "out/tiny/tables/trials.csv").read_bytes()),
    )
    assert list(ours) == list(theirs)
    assert ours.node_hours.equals(theirs.node_hours)


def test_an_imported_study_is_never_overwritten_run_or_played(tmp_path, load):
    (path := tmp_path / "tiny.csv").write_text(CLEAN)
    import_csv(path, db=(db := tmp_path / "studies.db"))
    before, space = db.read_bytes(), load(TINY_SPACE)
    for attempt, message in [
        (lambda: import_csv(path, db=db), "it has a study 'tiny'"),
        (lambda: run(space, db=db, out=tmp_path), "was imported, so it cannot be run"),
        (lambda: forecast(space, db=db, probe="1s"), "another game or agent"),
        (lambda: rate(db=db), "no weights"),
        (lambda: match("hive", "trial:0", "random", db=db), "no weights"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    assert report(db=db, out=tmp_path)["node_hours"] == status(db=db)[0]["node_hours"] == 1203.25
    assert "(imported)" in command("status", cwd=tmp_path).stdout
    assert db.read_bytes() == before


def test_a_parameter_that_never_repeats_is_pointed_out(tmp_path):
    (tmp_path / "r.csv").write_text(
        "Net type,wins,losses\n" + "".join(f"r{n},1,1\n" for n in range(9))
    )
    (warning,) = import_csv(tmp_path / "r.csv", db=tmp_path / "s.db")["warnings"]
    assert "--column 'Net type='" in warning


@pytest.mark.parametrize("headings", ["wins,ties,losses", "Won,Drawn,Lost", "n_wins,tied,defeats"])
def test_counts_go_by_the_names_that_a_trainer_may_use(tmp_path, headings):
    (file := tmp_path / "runs.csv").write_text(f"depth,{headings}\n2,30,60,10\n2,31,58,11\n")
    import_csv(file, db=(db := tmp_path / "studies.db"))
    assert export("trials", db=db).win_rate.tolist() == [0.3, 0.31]


@pytest.mark.parametrize("rule", ["-,-,-", "---,---,---", "–,,–"])
def test_a_row_of_dashes_is_no_run(tmp_path, rule):
    (file := tmp_path / "runs.csv").write_text(f"depth,wins,losses\n{rule}\n2,30,70\n")
    import_csv(file, db=(db := tmp_path / "studies.db"))
    assert export("trials", db=db).win_rate.tolist() == [0.3]
