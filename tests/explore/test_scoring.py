"""Results in small games, whose right values can be worked out by hand."""

import pytest

import explore
from engines.games.external import openspiel
from measure.intervals import wilson_interval
from tests.helpers import table

# The sides take one or two counters from ten, and whoever takes the last one wins.
COUNTERS = """
ACTIONS, MAX_PLIES = 2, 10
def start(): return 10, 0
def side_to_move(state): return state[1]
def legal_moves(state): return list(range(min({most}, state[0])))
def play(state, move): return state[0] - 1 - move, 1 - state[1]
def outcome(state): return None if state[0] else (1 if state[1] else -1) * {margin}
def observe(state): return [state[0]]
"""


@pytest.fixture
def counters(tmp_path):
    def write(margin=1, most=2):
        (path := tmp_path / "counters.py").write_text(COUNTERS.format(margin=margin, most=most))
        return str(path)

    return write


@pytest.mark.parametrize("games", [200, 2000])
def test_a_win_rate_does_not_depend_on_the_number_of_games(counters, load, tmp_path, games):
    text = f"game: {counters()}\nagent: players\nparameters: {{player: minimax, depth: 10}}\n"
    space = load(f"{text}evaluate: {{games: {games}, opening_plies: 0}}")
    explore.run(space, db=tmp_path / "studies.db", out=tmp_path, rating=0, report=False, quiet=True)
    (trial,) = table(tmp_path, "trials").itertuples()
    # Moving second, it loses if random finds the one good move four times in a row. Minimax picks
    # among equal moves at random, so half of the time it leaves random no choice in the fourth.
    expected = 1 - (1 / 2) * (1 / 2) ** 3 * (3 / 4)
    assert trial.win_rate_low < expected < trial.win_rate_high and trial.duplicates == 0


@pytest.mark.slow
def test_games_that_only_repeat_each_other_narrow_no_interval(counters, load, tmp_path):
    space = load(f"game: {counters(most=1)}\nagent: players\nevaluate: {{games: 40}}")
    places = {"db": tmp_path / "studies.db", "out": tmp_path}
    (best,) = explore.run(space, **places, rating=0, report=False, quiet=True)["best"]
    assert table(tmp_path, "matches").duplicates.tolist() == [19, 19]
    low, high = wilson_interval(2 * best["win_rate"], 2)
    assert best["win_rate_high"] - best["win_rate_low"] >= 0.99 * (high - low)


@pytest.mark.parametrize(("margin", "draws"), [(1e-4, 20), (0.01, 0)])
def test_a_tiny_outcome_is_a_draw(counters, margin, draws):
    assert explore.match(counters(margin), "random", "random", games=20)["draws"] == draws


def test_a_game_that_outlasts_its_declared_length_is_played_to_its_end(monkeypatch):
    # No game of Connect Four ends in six plies, and one of random moves is rarely drawn.
    monkeypatch.setattr(openspiel.pyspiel.Game, "max_game_length", lambda game: 6)
    found = explore.match("openspiel:connect_four(rows=8)", "random", "random", games=20)
    assert found["draws"] == 0
