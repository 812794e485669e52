"""A study of players in a league, with AlphaZero among them, and the commands around it."""

import itertools
import json
import shutil

import pytest

import explore
from measure.elo import PairResult, fit_elo
from measure.league import league_pairs, max_league_pairs
from tests.helpers import command, execute

pytestmark = pytest.mark.slow

SPACE = """\
name: league
game: voronoi
agent: players
parameters:
  player: [uct, bca, db, alphazero]
  simulations: {choices: [4, 60], when: {player: uct}}
  discretisation: [0, 4]
  last_move: false
  az_simulations: 3
  az_depth: 1
  filters: 4
  episodes: 4
budget: {iterations: 1}
evaluate:
  games: 10
  league_games: 6
  simulations: 2
  checkpoints: 1
  opponents: ["uct:simulations=20"]
  rules: {game_length: 6, discretisation: 6}
objective: {metric: score, opponent: "uct:simulations=20"}
"""
COUNTS = ["wins", "draws", "losses"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its trials were run by one call, and its league by the next."""
    folder = tmp_path_factory.mktemp("league")
    (folder / "league.yaml").write_text(SPACE)
    for name, flags in [("before", ["--rating", 0, "--json"]), ("after", [])]:
        (folder / name).write_text(command("run", "league.yaml", *flags, cwd=folder).stdout)
    return folder


@pytest.fixture(scope="module")
def report(home):
    return explore.report(db=home / "studies.db", out=home / "out")


def table(home, name):
    return explore.export(name, db=home / "studies.db")


def test_only_alphazero_trains_and_it_does_so_on_its_own_grid(home, load):
    trials, space = table(home, "trials"), load(SPACE)
    assert set(trials.state) == {"complete"} and len(trials) == 10
    assert set(trials.player[trials.train_steps.notna()]) == {"alphazero"}
    assert trials.games_per_second.isna().all()
    jobs = [job for job in map(space.job, space) if job.budget.iterations]
    assert sorted(job.parameters["discretisation"] for job in jobs) == [4, 6]
    assert {(j.agent, j.parameters["simulations"], j.parameters["game_length"]) for j in jobs} == {
        ("alphazero", 3, 6)
    }
    assert space.evaluation.opening_plies == 0


def test_a_budget_is_needed_only_if_alphazero_plays(load):
    text = SPACE.replace("budget: {iterations: 1}\n", "")
    assert load(text, {"player": "[uct, db]"}).runs == 6
    with pytest.raises(explore.InputError, match="the budget is missing"):
        load(text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"depth": 8}, "depth: none of the listed players reads it; AlphaZero's is 'az_depth'"),
        ({"noise": [0, 1]}, "noise: none of the listed players reads it; remove it"),
        ({"player": "db", "filters": [4, 8]}, "filters: none"),
    ],
)
def test_a_parameter_that_would_mislead_is_refused(load, overrides, message):
    with pytest.raises(explore.InputError, match=message):
        load(SPACE, overrides)


@pytest.mark.slow
def test_a_later_run_plays_the_league_once(home, tmp_path):
    before, matches = json.loads((home / "before").read_text()), table(home, "matches")
    assert (
        "pairings have not been played yet" in json.dumps(before["answer"])
        and "elo" in before["best"][0]
    )
    assert "The best designs by Elo" in (home / "after").read_text()
    met = matches[matches.purpose == "ladder"].groupby(["trial", "opponent"])[COUNTS].sum()
    assert set(met.sum(axis=1)) == {6} and 28 < len(met) <= max_league_pairs(10, 4)
    folder = shutil.copytree(home, tmp_path / "copy")
    command("run", "league.yaml", "--no-report", cwd=folder)
    assert len(table(folder, "matches")) == len(matches)
    again = explore.rate(db=folder / "studies.db", out=folder / "out", opponents=["db"], quiet=True)
    assert again["games"] == {"confirmation": 0, "ladder": 6 * (len(met) + 8)}
    assert "db" in {rating["agent"] for rating in again["ratings"]}


def test_designs_are_ranked_by_a_fit_to_all_their_games(home, report):
    matches = table(home, "matches").query("checkpoint == 1")
    rows = matches.assign(opponent=matches.opponent.str.removesuffix("@1"))
    pairs = [tuple(sorted(pair)) for pair in zip(rows.agent, rows.opponent, strict=True)]
    totals = rows.assign(games=rows[COUNTS].sum(axis=1), pair=pairs).groupby("pair")
    shares = 1 - totals.duplicates.transform("sum") / totals.games.transform("sum")
    assert shares.min() < 1  # two players that draw no random numbers
    rows = rows.assign(**rows[COUNTS].mul(shares, axis=0))
    pairings = [
        PairResult(*row) for row in rows[["agent", "opponent", *COUNTS]].to_numpy().tolist()
    ]
    fit = {row.agent: row for row in fit_elo(pairings, "uct:simulations=20").table()}
    elos = [row["elo"] for row in report["best"]]
    assert elos == sorted(elos, reverse=True)
    assert elos == pytest.approx([fit[f"trial:{row['trials'][0]}"].elo for row in report["best"]])
    for row in report["best"]:
        rivals = (
            r for r in report["best"] if r["think_seconds_per_move"] < row["think_seconds_per_move"]
        )
        assert row["on_front"] == all(rival["elo"] < row["elo"] for rival in rivals)
        assert row["joules_per_move"] > 0


def test_the_cross_table_is_whole_and_has_every_kind_of_player(home, report):
    cells = {(row["player"], row["opponent"]): row for row in report["cross_table"]}
    names, trials = {player for player, _ in cells}, table(home, "trials").set_index("trial")
    assert len(names) == 8 and set(cells) == set(itertools.permutations(names, 2))
    assert {trials.player[int(name.split(":")[1])] for name in names} == set(trials.player)
    assert all(row["wins"] == cells[b, a]["losses"] for (a, b), row in cells.items())
    written = {path.name for path in home.glob("out/league/*/*")}
    assert {"cross-table.csv", "league-best.csv", "league.svg", "league-energy.png"} <= written


@pytest.mark.parametrize(
    ("game", "parameters"),
    [
        ("voronoi", "{player: db}\nrepeats: 2"),
        ("voronoi", "{simulations: {choices: [5], when: {player: uct}}, player: [uct, db]}"),
        ("checkers", "{player: [rave, minimax], simulations: 5}"),
    ],
    ids=["one design", "a first axis that may not apply", "another game"],
)
@pytest.mark.slow
def test_other_leagues(load, tmp_path, game, parameters):
    text = f"game: {game}\nagent: players\nparameters: {parameters}\n"
    text += "evaluate: {games: 4, league_games: 4}\n"
    found = explore.run(load(text), db=tmp_path / "db", out=tmp_path, workers=1, quiet=True)
    assert found["complete"] == 2 and "Elo" in found["answer"][0]["text"]


@pytest.mark.slow
def test_a_spare_worker_finds_no_league_before_the_first_trial_ends(load, tmp_path):
    space = load("game: voronoi\nagent: players\nevaluate: {games: 20, league_games: 4}\n")
    found = explore.run(space, db=tmp_path / "db", out=tmp_path, workers=2, quiet=True)
    assert (found["complete"], found["stopped_by"]) == (1, None)
    with pytest.raises(explore.InputError, match="a league needs two complete designs"):
        explore.rate(db=tmp_path / "db")


@pytest.mark.slow
def test_the_study_can_be_played_forecast_and_probed(home, tmp_path):
    db, trials, space = (
        home / "studies.db",
        table(home, "trials"),
        explore.load_space(home / "league.yaml"),
    )
    learner = trials.query("player == 'alphazero' & discretisation == 4").trial.item()
    played = explore.match(
        "voronoi", f"trial:{learner},simulations=5", "trial:0", games=4, db=db, out=home / "out"
    )
    assert played["games"] == 4 and played["rules"]["game_length"] == 6
    more = explore.forecast(explore.load_space(home / "league.yaml", {"repeats": 3}), db=db)
    assert more["node_hours"] > trials.node_hours.sum() and "league" in " ".join(more["warnings"])
    probed = explore.forecast(space, db=tmp_path / "new.db", probe="3s", workers=1, quiet=True)
    assert 0 < probed["node_hours_low"] < probed["node_hours_high"]
    execute(tmp_path / "new.db", "UPDATE az_ledger SET node_seconds = 10 * node_seconds")
    slower = explore.forecast(space, db=tmp_path / "new.db")
    assert slower["node_hours"] > 3 * probed["node_hours"]  # it follows what the probes measured


@pytest.mark.parametrize(("designs", "families"), [(1, 1), (5, 2), (30, 12), (200, 50)])
def test_plan_counts_nearly_the_pairs_that_meet(designs, families):
    finalists = range(0, designs, max(1, designs // 12))[: min(max(families, 8), 14)]
    pairs = league_pairs(designs, finalists)
    assert len(pairs) <= max_league_pairs(designs, families) <= 1.25 * len(pairs)


def test_komi_finds_the_lead_of_players_that_ignore_it(tmp_path):
    """Red takes the centre, and Blue's best on a 2 × 2 grid cuts off a triangle of area 9/32."""
    flags = ["--set", "game_length=2", "--games", 200, "--json"]
    done = command("komi", "voronoi", "bca", "depth_one:discretisation=2", *flags, cwd=tmp_path)
    found = json.loads(done.stdout)
    assert found["komi_low"] <= 1 - 2 * 9 / 32 <= found["komi_high"] < found["komi_low"] + 0.01


@pytest.mark.slow
def test_komi_makes_a_noisy_pairing_even():
    agent = "uct:simulations=30,discretisation=6"
    found = explore.komi("voronoi", agent, games=1600, quiet=True)
    assert found["komi_high"] < 0 and found["check"]["wins"] == pytest.approx(200, abs=40)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: explore.komi("hive", "uct"), "hive has no komi"),
        (lambda: explore.komi("voronoi", "db", rules={"Komi": 0}), "what this command finds"),
        (lambda: explore.komi("voronoi", "db", games=3), "out of range"),
        (lambda: explore.match("hive", "db", "random"), "db plays only voronoi"),
        (lambda: explore.match("voronoi", "db:noise=1", "random"), "db has no setting 'noise'"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(explore.InputError, match=message):
        call()
