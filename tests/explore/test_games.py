"""The same commands, on minichess and checkers, and on an agent that learns nothing."""

import json
import shutil

import pytest

import explore
from tests.helpers import command, execute, labelled_positions

LEARNING = """\
parameters:
  {axis}
  depth: 1
  filters: 4
  episodes: 4
  simulations: 2
budget: {{iterations: 2}}
evaluate:
  {{games: 6, simulations: 2, checkpoints: 2, opponents: [greedy], rules: {{max_plies: 40}}}}
"""
SPACES = {
    "chess": "game: minichess\nrepeats: 2\n" + LEARNING.format(axis="layout: baby"),
    "draughts": "game: checkers\n" + LEARNING.format(axis="board: [squares, squares_and_pieces]"),
    "rollouts": """\
game: checkers
agent: rollouts
parameters: {backend: [compiled, tensor], simulated_games: 6, batch_size: 16}
evaluate: {games: 4, rules: {max_plies: 12}}
""",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where each of the spaces has been run. Only the first has had fresh games."""
    folder = tmp_path_factory.mktemp("games")
    for name, text in SPACES.items():
        (folder / f"{name}.yaml").write_text(text)
        done = command("run", f"{name}.yaml", "--rating", 0, "--no-report", cwd=folder)
        (folder / f"{name}.log").write_text(done.stderr + done.stdout)
    command("rate", "--study", "chess", cwd=folder)
    return folder


def of(home, study):
    return {"db": home / "studies.db", "study": study}


@pytest.mark.parametrize("game", ["minichess", "checkers"])
def test_perft_reads_a_file_of_positions(game, tmp_path):
    rows = labelled_positions(game)
    (tmp_path / "fens.txt").write_text("\r\n".join(row["fen"] for row in rows), "utf-8-sig")
    done = command("perft", game, 3, "--positions", "fens.txt", cwd=tmp_path)
    assert done.stdout.split() == [str(row["perft3"]) for row in rows]


@pytest.mark.parametrize(
    ("game", "lines", "faults"),
    [
        ("minichess", ["4k/5/5/5/K4", "5/5/5/5/K4", "k4/5"], ["2: Black has 0 kings", "3: a pos"]),
        ("checkers", ["B:W21:B30", "B:W21:B1", "B:W40:B1"], ["1: Black's man on 30", "3: '40'"]),
    ],
)
def test_every_bad_position_is_named_with_its_line(game, lines, faults, tmp_path):
    (tmp_path / "fens.txt").write_text("\n".join(lines))
    done = command("perft", game, 1, "--positions", "fens.txt", cwd=tmp_path, status=2)
    assert not done.stdout and all(f"fens.txt:{fault}" in done.stderr for fault in faults)


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.slow
def test_each_study_is_complete_and_can_be_forecast_and_played(home, name):
    trials, space = explore.export("trials", **of(home, name)), home / f"{name}.yaml"
    assert set(trials.state) == {"complete"}
    once, tenfold = (
        explore.forecast(explore.load_space(space, {"repeats": repeats}), **of(home, name))
        for repeats in (4, 40)
    )
    assert 4 < tenfold["node_hours"] / once["node_hours"] < 25
    game = explore.load_space(space).game
    played = explore.match(game, "trial:0", "greedy", games=2, out=home / "out", **of(home, name))
    assert played["games"] == 2


@pytest.mark.slow
def test_the_report_has_the_posters_two_tables(home, tmp_path):
    report = explore.report(out=tmp_path, **of(home, "chess"))
    matches = explore.export("matches", **of(home, "chess")).query("checkpoint == 2")
    colours, selves = ["White", "Black"], "trial:" + matches.trial.astype(str) + "@"

    def counts(rows):
        return [rows[count].sum() for count in ("wins", "draws", "losses")]

    assert [(row["layout"], row["opponent"], row["side"]) for row in report["transfer"]] == [
        (layout, opponent, colour)
        for layout in ("gardner", "mallett")  # it was trained on baby
        for opponent in ("random", "greedy")
        for colour in colours
    ]
    assert list(dict.fromkeys(row["opponent"] for row in report["by_side"])) == [
        *("random", "greedy", "minimax:depth=1", "minimax:depth=2", "uct:simulations=10"),
        *("its checkpoint 0", "its checkpoint 1"),
    ]
    for row in [*report["by_side"], *report["transfer"]]:
        purposes = ["transfer"] if "layout" in row else ["confirmation", "ladder"]
        _, is_itself, number = row["opponent"].partition("its checkpoint ")
        own = matches[
            matches.purpose.isin(purposes)
            & (matches.opponent == (selves + number if is_itself else row["opponent"]))
            & (matches.side == colours.index(row["side"]))
            & matches.rules.str.contains(f"layout={row.get('layout', 'gardner')}")
        ]
        assert counts(own) == [row["wins"], row["draws"], row["losses"]] and row["seeds"] == 2
    assert {"by-side.csv", "transfer.csv"} <= {path.name for path in tmp_path.glob("*/tables/*")}

    rated = {rating["agent"]: rating["games"] for rating in report["ratings"]}
    everything = explore.export("matches", **of(home, "chess"))
    assert rated["greedy"] == sum(
        counts(everything.query("opponent == 'greedy' & purpose == 'ladder'"))
    )


@pytest.mark.slow
def test_without_fresh_games_the_colours_come_from_the_evaluation(home, tmp_path):
    report = explore.report(out=tmp_path, **of(home, "draughts"))
    rows = [(r["opponent"], r["side"], r["games"], r["is_fresh"]) for r in report["by_side"]]
    assert rows == [(o, s, 3, False) for o in ("random", "greedy") for s in ("Black", "White")]
    assert report["transfer"] == []


@pytest.mark.slow
def test_a_rollout_trial_is_charged_for_its_thinking(home, tmp_path):
    trials = explore.export("trials", **of(home, "rollouts")).set_index("trial")
    ledger = explore.export("ledger", **of(home, "rollouts")).dropna(subset="trial")
    thinking = ledger[ledger.phase == "think"].set_index("trial")
    assert set(ledger.phase) == {"setup", "think", "evaluate"}
    assert all(work % 6 == 0 and 0 < work <= 6 * 4 * 6 for work in thinking.work)
    assert [*trials.games_per_second] == pytest.approx([*thinking.work / thinking.wall_seconds])
    joules = thinking.energy_mwh * 3.6e9 / thinking.work
    assert [*trials.joules_per_game] == pytest.approx([*joules])

    report = explore.report(out=tmp_path, **of(home, "rollouts"))
    for row in report["best"]:
        assert row["games_per_second"] == pytest.approx(trials.games_per_second[row["trials"][0]])
    assert (tmp_path / "rollouts" / "figures" / "throughput.png").exists()
    words = json.dumps(report["answer"]) + (home / "rollouts.log").read_text()
    assert "untrained" not in words.lower() and "games/s" in words
    assert "never trained" not in (tmp_path / "rollouts" / "report.html").read_text()
    assert not list(home.glob("out/rollouts/weights-*"))


@pytest.mark.slow
def test_a_rollout_study_is_probed_rated_and_imported(home, tmp_path):
    folder = shutil.copytree(home, tmp_path / "copy")
    space, study = explore.load_space(folder / "rollouts.yaml"), of(folder, "rollouts")
    probed = explore.forecast(space, db=tmp_path / "new.db", probe="2s", workers=1, quiet=True)
    execute(tmp_path / "new.db", "UPDATE az_ledger SET node_seconds = 10 * node_seconds")
    slower = explore.forecast(space, db=tmp_path / "new.db")
    assert slower["node_hours"] == pytest.approx(10 * probed["node_hours"], rel=0.25)
    assert 0 < probed["node_hours_low"] < probed["node_hours"] < probed["node_hours_high"]
    assert "think" in set(explore.export("probes", db=tmp_path / "new.db").phase)
    assert explore.rate(leaders=1, workers=1, quiet=True, **study)["games"]["confirmation"] == 16

    trials = explore.export("trials", **study)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    assert list(explore.import_csv(tmp_path / "trials.csv", **of(folder, "again"))["axes"]) == [
        "backend"
    ]
    again = explore.export("trials", **of(folder, "again"))
    assert [*again.games_per_second] == pytest.approx([*trials.games_per_second])


@pytest.mark.slow
def test_what_a_rollout_player_lacks_is_refused_or_dropped(home, load):
    with pytest.raises(explore.InputError, match="its thinking is its design"):
        explore.match("checkers", "trial:0,simulations=9", "random", **of(home, "rollouts"))
    with pytest.raises(explore.InputError, match="backend"):
        load(SPACES["rollouts"], {"game": "minichess"})
    with pytest.raises(explore.InputError, match=r"under 'evaluate\.rules'"):
        load(SPACES["rollouts"], {"max_plies": 9})
    timed = load(SPACES["rollouts"], {"budget": "5s", "evaluate.simulations": 3})
    assert timed.fingerprint() == load(SPACES["rollouts"]).fingerprint()


@pytest.mark.parametrize(
    ("backend", "devices"),
    [("compiled", {"cpu"}), ("tensor", {"cuda"}), ("[compiled, tensor]", {"cpu", "cuda"})],
)
def test_only_the_tensor_engine_takes_a_gpu(load, backend, devices):
    assert load(SPACES["rollouts"], {"backend": backend, "device": "cuda"}).devices == devices


def test_a_smoke_run_may_have_an_objective_whose_opponent_is_eased(load):
    space = load(SPACES["rollouts"], {"backend": "compiled", "objective.opponent": "uct"})
    assert explore.run(space, smoke=True, quiet=True)["complete"] == 1
