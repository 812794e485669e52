import numpy as np

from engines.arena import Games, play_games, play_match, random_openings
from engines.events import GameCounts
from engines.games.hive import HIVE
from engines.player_specs import MinimaxBaseline, RandomBaseline
from engines.players import random_player
from tests.engines.toy_game import piles, sticks


def test_openings_keep_their_length_though_they_repeat_and_follow_their_seed():
    game = HIVE.game({})
    first, again, other = (
        random_openings(game, 500, 2, np.random.default_rng(s)).states for s in (0, 0, 1)
    )
    assert 90 < len(np.unique(first, axis=0)) <= 96  # which is all that two plies make
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_game_shorter_than_its_opening_still_ends():
    game, rng = HIVE.game({"max_plies": 1}), np.random.default_rng(0)
    player = random_player(game, rng)
    results = play_games(game, random_openings(game, 9, 2, rng), player, player)
    assert [result.draws for result in results] == [5, 4]


def test_results_belong_to_the_first_player_on_each_side():
    def take_one(states):
        return np.ones(len(states), np.int64)

    def perfect(states):
        return np.maximum(1, states[:, 0] % 3).astype(np.int64)

    game = sticks(again=False)
    first, second = play_games(game, Games.starting_at(piles(3, 3, 3, 3, 3)), take_one, perfect)
    assert (first.side, first.wins, first.losses, first.moves) == (0, 0, 3, 3)
    assert (second.side, second.wins, second.losses, second.moves) == (1, 0, 2, 2)
    first, second = play_games(game, Games.starting_at(piles(4, 5)), perfect, take_one)
    assert (first.wins, second.wins) == (1, 1)


def test_a_match_alternates_sides_unless_it_is_told_not_to():
    game = sticks(again=False)

    def match(alternate):
        players, rng = (MinimaxBaseline(7), RandomBaseline()), np.random.default_rng(0)
        sides = play_match(game, *players, games=9, opening_plies=0, rng=rng, alternate=alternate)
        return [GameCounts.of(side) for side in sides]

    assert match(alternate=False) == [(9, 0, 0), (0, 0, 0)]  # the first side can force a win
    assert [side.games for side in match(alternate=True)] == [5, 4]


def test_games_are_duplicates_only_where_no_player_varies():
    def duplicates(opponent):
        rng = np.random.default_rng(0)
        game, player = sticks(again=False), MinimaxBaseline(7)
        sides = play_match(game, player, opponent, games=40, opening_plies=0, rng=rng)
        return [side.duplicates for side in sides]

    game, starts = sticks(again=False), sticks(again=False).start(40, np.random.default_rng(0))
    sides = play_games(
        game, Games.starting_at(starts), *[lambda states: np.ones(len(states), np.int64)] * 2
    )
    assert [side.duplicates for side in sides] == [19, 19]
    assert duplicates(RandomBaseline()) == [0, 0]


def test_a_player_that_reads_histories_is_told_every_move_of_one_game_after_another():
    game, rng, asked = HIVE.game({"max_plies": 9}), np.random.default_rng(0), []

    class Reader:
        def move_after(self, history):
            state = game.start(1, rng)
            for move in history:
                assert move in game.legal_moves(state[0])
                state = game.play(state, np.array([move]))
            asked.append(len(history))
            return game.legal_moves(state[0])[-1]

    play_games(game, random_openings(game, 2, 3, rng), Reader(), random_player(game, rng))
    assert asked == [4, 6, 8, 3, 5, 7]
