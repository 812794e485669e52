import numpy as np
import pytest

from engines import ragged
from engines.alphazero import SelfPlaySettings
from engines.alphazero.replay import ReplayBuffer, TrainingSamples
from engines.alphazero.self_play import SelfPlay
from engines.games.hive import HIVE
from engines.search import SEARCHES, SearchSettings
from engines.search.guided import GuidedSearch
from engines.settings import settings_from
from tests.engines.toy_game import know_nothing, sticks
from tests.helpers import random_game

PLY = -1


def pool(game, *, at_once=256, plies=10, **values):
    settings = settings_from(SelfPlaySettings, values), settings_from(SearchSettings, values)
    rng = np.random.default_rng(0)
    return SelfPlay(game, *settings, rng, games_at_once=at_once, typical_plies=plies)


@pytest.mark.parametrize("train_every", [0, 1])
@pytest.mark.parametrize("again", [False, True])
def test_samples_are_valued_for_their_own_side_to_move(again, train_every):
    values = {"simulations": 300, "c_puct": 2, "temperature": 0, "noise_fraction": 0}
    games = pool(sticks(again=again), at_once=4, episodes=10, train_every=train_every, **values)
    for _ in range(3):
        samples, outcomes, plies = games.play(know_nothing)
        assert set(outcomes) == {1}  # seven sticks are a win for the first side
        assert len(outcomes) in (range(1, 5) if train_every else [10])  # the pool holds four
        assert np.sum(samples.states[:, 0] == 7) == len(outcomes)  # each game comes whole
        assert np.array_equal(samples.values, 1 - 2 * samples.states[:, 1])
        assert plies == len(samples.values)


def sure_of_the_ply(positions):
    """Side 0's value is a hundredth of the ply, so one simulation finds (ply + 1) / 100."""
    plies = positions.states[:, PLY]
    return know_nothing(positions)[0], np.float32(plies / 100 * (1 - 2 * (plies % 2)))


@pytest.mark.parametrize("share", [1, 0.3])
@pytest.mark.parametrize("train_every", [0, 3])
@pytest.mark.parametrize(("mix", "discount"), [(0, 1), (0.7, 1), (1, 1), (0.7, 0.9)])
def test_value_targets_are_lambda_returns(mix, discount, train_every, share):
    values = {"simulations": 1, "fast_simulations": 1, "full_search_share": share}
    values |= {"discount": discount}
    games = pool(HIVE.game({"max_plies": 10}), value_lambda=mix, train_every=train_every, **values)
    searched = np.append(np.arange(1, 10) / 100, 0)  # the last search sees the draw
    weights = discount * (1 - mix) * (discount * mix) ** np.arange(10)
    expected = np.array([weights[: 10 - ply] @ searched[ply:] for ply in range(10)])
    for _ in range(4):
        samples = games.play(sure_of_the_ply).samples
        plies = samples.states[:, PLY]
        np.testing.assert_allclose(
            samples.values, expected[plies] * (1 - 2 * (plies % 2)), atol=1e-7
        )


def test_only_full_searches_make_samples_and_the_rest_cost_less():
    game, evaluated = HIVE.game({"max_plies": 20}), []

    def counting(positions):
        evaluated.append(len(positions.states))
        return know_nothing(positions)

    games = pool(game, episodes=100, simulations=8, fast_simulations=1, full_search_share=0.25)
    samples, _, plies = games.play(counting)
    full = len(samples.values)
    assert full / plies == pytest.approx(0.25, abs=0.03)
    assert sum(evaluated) == pytest.approx(8 * full + (plies - full), rel=0.05)
    assert np.array_equal(samples.move_counts, np.diff(game.positions(samples.states).offsets))
    assert samples.policies.sum() == pytest.approx(full)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_kept_root_output_is_the_one_that_the_evaluator_would_give(search, monkeypatch):
    def by_position(positions):
        hashes = np.sin(positions.states.sum(1)).astype(np.float32)
        logits = np.sin(
            positions.moves * ragged.repeat_rows(hashes, positions.offsets), dtype=np.float32
        )
        return ragged.softmax(logits, positions.offsets), hashes

    def samples():
        game = HIVE.game({"max_plies": 20, "surround": 3})
        games = pool(game, search=search, episodes=20, train_every=3, full_search_share=0.5)
        return [column for _ in range(8) for column in games.play(by_position).samples]

    kept, run = samples(), GuidedSearch.run
    monkeypatch.setattr(GuidedSearch, "run", lambda *arguments: run(*arguments[:4]))
    for ours, afresh in zip(kept, samples(), strict=True):
        np.testing.assert_array_equal(ours, afresh)


def test_interleaved_games_end_at_an_even_pace():
    games = pool(HIVE.game({"max_plies": 10}), episodes=30, train_every=2, simulations=1)
    games.play(know_nothing)
    assert [len(games.play(know_nothing).outcomes) for _ in range(12)] == [6] * 12


def chunk(game, number, size=20):
    states, moves, offsets = game.positions(random_game(game, number, size - 1))
    return TrainingSamples(
        states, np.diff(offsets), moves.astype(np.float32), np.full(len(states), number)
    )


def test_the_replay_buffer_keeps_its_history_and_each_samples_policy():
    game, rng = HIVE.game({}), np.random.default_rng(0)
    buffer = ReplayBuffer(game, games=4, symmetry=False)
    for number in range(3):
        buffer.add(chunk(game, number), games=2)
    batches = list(buffer.batches(16, 2, rng))
    assert [len(batch.values) for batch in batches] == [14, 13, 13] * 2
    drawn = np.concatenate([batch.values for batch in batches])
    assert np.bincount(drawn.astype(int)).tolist() == [0, 40, 40]
    assert all(np.array_equal(batch.policies, batch.positions.moves) for batch in batches)
    assert [len(batch.values) for batch in buffer.batches(16, 0.25, rng)] == [10]


def test_a_full_replay_buffer_stays_right_and_takes_no_more_memory():
    game, rng = HIVE.game({}), np.random.default_rng(0)
    buffer, capacities = ReplayBuffer(game, games=10, symmetry=False), []
    for number in range(200):
        buffer.add(chunk(game, number, size=rng.integers(10, 20)), games=1)
        (batch,) = buffer.batches(1000, 1, rng)
        assert set(batch.values) == set(range(max(0, number - 9), number + 1))
        assert np.array_equal(batch.policies, batch.positions.moves)
        capacities.append(buffer._policies.rows.base.size)
    assert capacities[-1] < 2 * capacities[10]
