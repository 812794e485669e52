"""Fresh games for the leaders, at the end of `run` and by `rate`, and the report on them."""

import html
import json
import re
import shlex
import shutil

import pytest

from explore import InputError, export, load_space, rate, report, run
from explore.store.database import Database
from tests.helpers import TINY_SPACE, command


def games(db, purpose):
    matches = export("matches", db=db).query(f"purpose == '{purpose}'")
    return int(matches[["wins", "draws", "losses"]].sum(axis=None))


def test_a_run_confirms_its_best_on_fresh_games_and_pays_for_them(swept):
    best, matches, ledger = (
        swept.summary["best"][0],
        *(export(t, db=swept.db) for t in ("matches", "ledger")),
    )
    fresh = matches[(matches.purpose == "confirmation") & matches.trial.isin(best["trials"])]
    assert (set(fresh.checkpoint), set(fresh.opponent)) == ({2}, {"random"})
    assert best["fresh_win_rate"] == fresh.wins.sum() / best["fresh_games"]
    assert best["games"] == 10  # they never count towards its rank
    assert games(swept.db, "ladder") > 0
    rating = ledger[ledger.phase.isin(["confirmation", "ladder"])]
    assert len(rating) == 2 and rating.trial.isna().all() and (rating.node_hours > 0).all()


@pytest.mark.slow
def test_rate_adds_games_that_are_new_and_changes_no_ranking(swept, swept_copy):
    db, ranked = swept_copy / "studies.db", [row["trials"] for row in swept.summary["best"]]
    arguments = ["--leaders", 2, "--rounds", 2, "--opponent", "UCT: simulations = 3"]
    result = json.loads(command("rate", *arguments, "--json", cwd=swept_copy).stdout)
    for purpose, count in result["games"].items():
        assert games(db, purpose) - games(swept.db, purpose) == count > 0
    assert result["node_hours"] > swept.summary["node_hours"]
    assert [row["trials"] for row in result["best"]] == ranked[:2]
    assert export("trials", db=db).equals(export("trials", db=swept.db))

    rated = {row["agent"]: row for row in result["ratings"]}
    assert {
        "random",
        "minimax:depth=2",
        "uct:simulations=3",
        f"trial:{ranked[0][0]}@0",
    } <= rated.keys()
    assert rated["minimax:depth=2"]["elo_low"] > rated["random"]["elo"] == 0
    matches = export("matches", db=db)
    assert matches.opponent.str.startswith("trial:").any()
    fresh = matches.query(f"purpose == 'confirmation' and trial == {ranked[0][0]}")
    assert len(fresh[["side", "wins", "draws", "losses"]].drop_duplicates()) > 4


def test_rate_keeps_to_a_cap_and_needs_weights_and_a_complete_trial(swept_copy, load):
    db, before = swept_copy / "studies.db", (swept_copy / "studies.db").read_bytes()
    capped = rate(db=db, max_node_hours=1e-9)
    assert (capped["stopped_by"], sum(capped["games"].values())) == ("max-node-hours", 0)
    shutil.rmtree(swept_copy / "out")
    with pytest.raises(InputError, match="the weights are missing"):
        rate(db=db, out=swept_copy / "out")
    assert db.read_bytes() == before
    run(load(TINY_SPACE, {"name": "new"}), db=db, out=swept_copy, max_trials=0)
    with pytest.raises(InputError, match="no complete trial"):
        rate(db=db, study="new")


@pytest.mark.slow
def test_a_capped_run_stops_its_trials_in_time_to_rate(load, tmp_path):
    db, space = tmp_path / "s.db", load(TINY_SPACE, {"repeats": 10_000})
    options = {"workers": 1, "rating": "20%", "report": False, "quiet": True}
    first = run(space, db=db, out=tmp_path, max_trials=1, **options | {"rating": 0})
    assert games(db, "confirmation") == 0
    cap = 3 * first["node_hours"] + 0.001  # room for a second start that is far slower
    second = run(space, db=db, out=tmp_path, max_node_hours=cap, **options)
    assert (second["stopped_by"], second["paused"]) == ("max-node-hours", 0)
    assert second["complete"] > 1 and second["best"][0]["fresh_games"] and games(db, "ladder")
    assert second["node_hours"] < 1.1 * cap


def test_a_report_only_reads_and_tidies_only_its_own_files(swept_copy):
    db, folder = swept_copy / "studies.db", swept_copy / "out/tiny"
    before, manifest = db.read_bytes(), folder / ".report-files.json"
    for name in ("old.svg", "mine.svg"):
        (folder / "figures" / name).touch()
    manifest.write_text(json.dumps(["figures/old.svg", "../../studies.db"]))
    printed = command("report", "--target", "50%", cwd=swept_copy).stdout
    assert all(
        part in printed for part in ("Best design", "Cheapest to reach 50%", "out/tiny/report.html")
    )
    assert db.read_bytes() == before
    figures = {path.name for path in folder.glob("figures/*")} - {"mine.svg"}
    assert (folder / "figures/mine.svg").exists() and "pareto.pdf" in figures
    assert figures == {f"{name[:-4]}.{kind}" for name in figures for kind in ("svg", "pdf", "png")}


def test_the_pages_command_and_file_make_the_same_study(load, tmp_path):
    space = load(TINY_SPACE, {"name": '"it\'s $HOME"', "depth": "[3, 5]", "budget": "7s"})
    run(space, db=(db := tmp_path / "s.db"), out=tmp_path, max_trials=0, report=False)
    page = tmp_path / report(db=db, out=tmp_path)["report"]
    line = html.unescape(re.search("<code>(python .*?)</code>", page.read_text())[1])
    assert load_space(page.with_name("space.yaml")).text == TINY_SPACE
    command(*shlex.split(line)[3:], "--max-trials", 0, cwd=page.parent)
    ours, theirs = (
        Database(each).study("it's $HOME") for each in (db, page.with_name("studies.db"))
    )
    assert (ours.fingerprint, ours.space["axes"]) == (theirs.fingerprint, theirs.space["axes"])


@pytest.mark.parametrize(
    ("opponent", "message"), [("trial:1", "a trial cannot"), ("db", "db plays only voronoi")]
)
def test_an_opponent_must_be_a_classic_player_of_the_studys_game(swept_copy, opponent, message):
    before = (swept_copy / "studies.db").read_bytes()
    done = command("rate", "--opponent", opponent, cwd=swept_copy, status=2)
    assert f"--opponent: {message}" in done.stderr
    assert (swept_copy / "studies.db").read_bytes() == before
