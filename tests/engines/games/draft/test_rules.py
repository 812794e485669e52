"""The deal, the placements, their notation, and the game's balance."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from engines.arena import Games, play_games
from engines.events import GameCounts
from engines.games.display import NotationError
from engines.games.draft import AREAS, CLASSES, DRAFT, TARGETS, load_characters
from engines.games.draft.rules import early_classes
from engines.games.game import perft
from engines.search.uct import play_out
from engines.stopwatch import no_progress
from engines.tables import identifier
from measure.intervals import wilson_interval

GAME = DRAFT.game({})
CHARACTERS = load_characters("standard")
NAMES = [identifier(each["name"]) for each in CHARACTERS]
DECKS = f"{' '.join(NAMES[:15])} / {' '.join(NAMES[15:30])}"


def decks(game, count):
    """As places in the roster, for each side."""
    states = game.start(count, np.random.default_rng(0))
    return [
        [NAMES.index(game.notation.format_move(state, 18 * n).split("@")[0]) for n in range(15)]
        for state in [*states, *game.play(states, np.zeros(count, np.int64))]
    ]


def position(moves=""):
    return GAME.notation.parse_position(GAME, f"{DECKS} / {moves}")


def test_the_standard_roster_has_every_kind_in_its_first_two_waves():
    for column, kinds in [("class", CLASSES), ("target", TARGETS), ("area", AREAS)]:
        assert {each[column] for each in CHARACTERS[:30]} == set(kinds)
    assert len(set(NAMES)) == len(NAMES) >= 24


def test_every_character_is_as_likely_to_be_dealt_and_none_twice():
    dealt = decks(DRAFT.game({"roster_size": 20}), 400)
    assert all(len(set(deck)) == 15 for deck in dealt) and dealt[:400] != dealt[400:]
    counts = Counter(place for deck in dealt for place in deck)
    left_out = [len(dealt) - counts[place] for place in range(20)]
    assert max(counts) == 19 and chisquare(left_out).pvalue > 0.01


@pytest.mark.parametrize("newcomers", [0, 5, 15])
def test_each_deck_has_exactly_its_newcomers(newcomers):
    dealt = decks(DRAFT.game({"roster_size": 30, "newcomers": newcomers}), 30)
    assert {sum(place >= 30 for place in deck) for deck in dealt} == {newcomers}


def test_any_character_in_hand_can_go_on_any_free_cell():
    assert [perft(GAME, position(), n) for n in (1, 2, 3)] == [270, 270**2, 270**2 * 14 * 17]


def test_a_position_may_be_typed_loosely():
    loose = (
        f"{', '.join(NAMES[:15]).upper()}  /\t{' '.join(NAMES[15:30])} / Pikeman@B2, Ox-Driver@a1"
    )
    assert np.array_equal(
        GAME.notation.parse_position(GAME, loose), position("pikeman@b2 ox_driver@a1")
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pikeman", "is not a position"),
        (DECKS.replace("pikeman", "dragon"), "the roster has no 'dragon'"),
        (DECKS.replace("pikeman", "slinger"), "twice in one deck"),
        (DECKS.replace("pikeman ", ""), "a deck has 14 characters"),
        (f"{DECKS} / lancer@a1", "move 1: 'lancer' is not in the deck"),
        (f"{DECKS} / pikeman@d1", "is not a move"),
        (f"{DECKS} / pikeman@a1 lancer@a1 pikeman@a2", "move 3: 'pikeman' has been placed"),
        (f"{DECKS} / pikeman@a1 lancer@a1 slinger@a1", "the cell is occupied"),
    ],
)
def test_bad_positions_are_refused_by_name(text, cause):
    with pytest.raises(NotationError, match=cause):
        GAME.notation.parse_position(GAME, text)


def test_early_placements_are_counted_beside_what_was_on_offer():
    """The first deck has 3 magicians and 4 supporters, and the second has 4 and 3."""
    late = "pikeman@a1 lancer@a1 slinger@a2 reaper@a2 poacher@a3 jester@a3"
    turns = [("", "sparkler@a1"), ("herald@a1", "piper@a1"), ("herald@a1 piper@a1", "porter@a2")]
    states = np.array([position(before) for before, _ in [*turns, (late, "")]])
    made = [move for _, move in turns] + ["herald@c1"]
    moves = [GAME.notation.parse_move(GAME, *pair) for pair in zip(states, made, strict=True)]
    found = {
        (r.kind, r.name.split(" placed")[0]): r[2:] for r in early_classes(states, np.array(moves))
    }
    assert found["habit", "magicians and supporters"] == (2, 3)
    assert found["habit", "magicians"] == found["habit", "supporters"] == (1, 3)
    assert found["habit_by_chance", "supporters"] == pytest.approx((4 / 15 + 3 / 15 + 3 / 14, 3))


@pytest.mark.parametrize("size", [15, 30, 45])
def test_random_games_favour_neither_side(size):
    game, rng = DRAFT.game({"roster_size": size}), np.random.default_rng(0)
    values, _ = play_out(game, game.start(20_000, rng), rng)
    assert 0.45 < (values < 0).mean() < 0.55 and 0.45 < (values > 0).mean() < 0.55


@pytest.mark.parametrize(
    ("player", "opponent", "games"),
    [
        pytest.param("uct:simulations=1000", "uct:simulations=100", 100, marks=pytest.mark.slow),
        ("greedy", "random", 40),
    ],
)
def test_more_search_wins(player, opponent, games):
    rng = np.random.default_rng(0)
    players = (DRAFT.baseline(name).player(GAME, rng, no_progress) for name in (player, opponent))
    counts = GameCounts.of(*play_games(GAME, Games.starting_at(GAME.start(games, rng)), *players))
    assert wilson_interval(counts.wins, counts.games)[0] > 0.5
