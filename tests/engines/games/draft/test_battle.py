"""Battles worked out on paper, and whole games against a reference implementation.

Unless it says otherwise, a unit has 100 health, no attack and no defence.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.games.draft import DRAFT, load_characters
from engines.players import random_player
from engines.search.uct import play_out
from engines.tables import identifier
from tests.engines.games.draft.oracles import (
    Unit,
    battle,
    health_after,
    reference_battle,
    reference_lead,
    roster,
)

IDLE = {}
TAUNTER = {"class": "defender", "taunt": True}
CELLS = [f"{lane}{depth}" for lane in "abc" for depth in range(1, 7)]


def supporter(**stats):
    return {"class": "supporter", "area": "square"} | stats


def hurt_by(attacker, cell, enemies):
    """The enemies that its one attack hurts. Idle allies make up the numbers."""
    allies = [each for each in CELLS if each != cell][: len(enemies) - 1]
    own = {cell: {"attack": 10} | attacker} | dict.fromkeys(allies, IDLE)
    _, health = battle(own, dict.fromkeys(enemies, IDLE))
    assert set(health.values()) <= {90, 100}
    return {each for each in enemies if health[each] == 90}


@pytest.mark.parametrize(
    ("target", "cell", "enemies", "hit"),
    [
        ("front", "b4", "a1 b6 b2 b4", "b2"),
        ("skip", "b4", "a1 b6 b2 b4", "b4"),  # the second unit, whatever the gap
        ("back", "b4", "a1 b6 b2 b4", "b6"),
        ("skip", "b4", "a1 b3", "b3"),  # nobody is behind it
        ("back", "a1", "a3 b5", "a3"),
        ("back", "a1", "a1 a2 a3 a4 a5 a6", "a6"),
        ("front", "a1", "b5 c1", "b5"),  # an empty lane passes it down
        ("front", "b1", "a1 c4", "c4"),
        ("front", "c1", "a2 b1", "a2"),  # and round
        ("skip", "b1", "a2 a5", "a5"),
    ],
)
def test_targeting(target, cell, enemies, hit):
    assert hurt_by({"target": target}, cell, enemies.split()) == {hit}


@pytest.mark.parametrize(
    ("area", "hit"),
    [
        ("single", "b2"),
        ("line_2", "b2 b3"),
        ("line_3", "b2 b3 b4"),
        ("column", "a2 b2 c2"),
        ("cross", "a2 b1 b2 b3 c2"),
        ("x", "a1 b2 c3"),
        ("square", "a1 a2 b1 b2 b3 c2 c3"),
    ],
)
def test_areas(area, hit):
    # a  + + . . .
    # b  + O + + +     It aims at O.
    # c  . + + . .
    enemies = ["a1", "a2", "b1", "b2", "b3", "b4", "b5", "c2", "c3"]
    assert hurt_by({"target": "skip", "area": area}, "b1", enemies) == set(hit.split())


def test_an_area_stops_at_the_edges():
    assert hurt_by({"area": "square"}, "a1", ["a6", "b1", "b5", "c6"]) == {"a6", "b5"}
    assert hurt_by({"area": "line_3"}, "a1", ["a6", "b1", "b2"]) == {"a6"}


def test_damage_is_attack_less_the_share_defended_and_is_rounded_down():
    assert battle({"a1": {"attack": 45}}, {"a1": {"defence": 0.3}})[1] == {"a1": 69}  # 31.5


def test_the_dead_do_not_act_and_the_one_behind_comes_to_the_front():
    first = {"a1": {"attack": 100}, "a2": {"attack": 30}}
    second = {"a1": {"attack": 50}, "a2": {"attack": 7}}
    assert battle(first, second) == [{"a1": 93, "a2": 100}, {"a1": 0, "a2": 70}]


def test_the_order_of_placing_is_the_order_of_acting():
    killer, second = {"attack": 100}, {"a1": {"attack": 100}, "c1": IDLE}
    assert battle({"a1": killer, "a2": IDLE}, second)[0] == {"a1": 100, "a2": 100}
    assert battle({"a2": IDLE, "a1": killer}, second)[0] == {"a2": 100, "a1": 0}


def test_second_opens_the_second_round():
    duellist = {"a1": {"attack": 50}}
    assert battle(duellist, duellist, rounds=2) == [{"a1": 0}, {"a1": 50}]


def test_a_taunt_draws_attacks_once_its_defender_has_acted():
    first = {"a1": {"attack": 10}, "a2": {"attack": 25}}
    assert battle(first, {"c6": TAUNTER, "a1": IDLE})[1] == {"c6": 75, "a1": 90}


def test_an_area_follows_a_taunt_and_a_magician_does_not():
    second = {"c6": TAUNTER, "b6": IDLE, "a1": IDLE}
    splash, spell = {"attack": 10, "area": "column"}, {"class": "magician", "attack": 25}
    health = battle({"b1": IDLE, "a1": splash, "a2": spell}, second)[1]
    assert health == {"c6": 90, "b6": 90, "a1": 75}


def test_the_first_taunter_draws_until_it_dies():
    first = {"a1": IDLE, "a2": IDLE, "a3": {"attack": 100}, "a4": {"attack": 40}}
    second = {"c2": TAUNTER, "b5": TAUNTER, "a1": IDLE}
    assert battle(first, second)[1] == {"c2": 0, "b5": 60, "a1": 100}


def test_support_keeps_the_turn():
    killer, second = {"attack": 100}, {"a1": {"attack": 100}, "c1": IDLE}
    assert battle({"a2": supporter(), "a1": killer}, second)[1] == {"a1": 0, "c1": 100}


def test_boosts_add_up_reach_only_their_area_and_end_with_the_round():
    hitter, boost = {"attack": 10}, supporter(boost=0.5)
    second = dict.fromkeys(["a1", "b1", "c1", "c2"], IDLE)
    first = {"a2": boost, "b2": boost, "a1": hitter, "c6": hitter}
    assert battle(first, second)[1] == {"a1": 80, "b1": 100, "c1": 90, "c2": 100}
    assert battle(first, second, rounds=2)[1]["a1"] == 60
    late = {"a1": hitter, "a2": boost}
    assert battle(late, {"a1": IDLE, "b1": IDLE}, rounds=2)[1]["a1"] == 80


@pytest.mark.parametrize(("guard", "left"), [(0.3, 75), (0.9, 95)])
def test_a_guard_adds_to_defence_up_to_nine_tenths(guard, left):
    first = {"a2": supporter(guard=guard), "a1": {"defence": 0.2}}
    assert battle(first, {"a1": {"attack": 50}, "b1": IDLE})[0]["a1"] == left


@pytest.mark.parametrize(("attack", "left"), [(40, 85), (10, 100), (100, 0)])
def test_healing_stops_at_full_health_and_raises_nobody(attack, left):
    first = {"a1": IDLE, "a2": supporter(heal=25)}
    assert battle(first, {"a1": {"attack": attack}, "b1": IDLE})[0]["a1"] == left


@pytest.mark.parametrize(
    "character",
    [
        TAUNTER | {"defence": 0.9},
        TAUNTER | {"defence": 0.9, "attack": 1},
        supporter(heal=1_000_000),
    ],
)
def test_a_battle_in_which_nobody_can_be_hurt_ends_in_a_draw(character):
    characters = [character | {"name": str(number), "health": 100} for number in range(15)]
    game = DRAFT.game({"roster": roster(characters), "rounds": 100})
    rng = np.random.default_rng(0)
    values, plies = play_out(game, game.start(50, rng), rng)
    assert plies == 50 * 18 and not values.any()


def test_the_largest_stats_do_not_overflow():
    strongest = {"health": 1_000_000, "attack": 1_000_000}
    helpers = dict.fromkeys(["a1", "a2", "a3", "b1", "b3", "c1", "c2", "c3"], supporter(boost=10))
    second = {cell: {"health": 1_000_000, "defence": 0.9} for cell in CELLS[6:15]}
    assert battle(helpers | {"b2": strongest}, second)[1]["b1"] == 0


@given(seed=st.integers(0, 2**32), rounds=st.integers(1, 6))
def test_whole_games_match_the_reference_battle(seed, rounds):
    game, rng = DRAFT.game({"rounds": rounds}), np.random.default_rng(seed)
    named = {identifier(each["name"]): each for each in load_characters("standard")}
    states, choose = game.start(10, rng), random_player(game, rng)
    armies = [([], []) for _ in states]
    for ply in range(18):
        moves = choose(states)
        for state, move, sides in zip(states, moves, armies, strict=True):
            name, (lane, depth) = game.notation.format_move(state, move).split("@")
            sides[ply % 2].append(Unit(named[name], "abc".index(lane), int(depth) - 1))
        states = game.play(states, moves)
    for state, outcome, sides in zip(states, game.status(states)[1], armies, strict=True):
        reference_battle(sides, rounds)
        health = health_after(state, rounds)
        for side, army in enumerate(sides):
            assert [health[side, u.lane, u.depth] for u in army] == [u.health for u in army]
        assert outcome == np.sign(reference_lead(sides))
