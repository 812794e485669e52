"""The contract that search and training rely on in any game, checked on random positions."""

from collections.abc import Callable

import numpy as np

from engines.arrays import Buffers, States
from engines.games.game import Game, Positions
from engines.games.spec import GameSpec
from engines.players import random_player
from engines.user_code import require, wrap_errors

Rng = np.random.Generator
_TRIES = 10


def random_game(game: Game, rng: Rng, plies: int) -> States:
    """Plays up to `plies` random moves, and returns the unfinished states from the start on."""
    choose, states = random_player(game, rng), [game.start(1, rng)]
    for _ in range(plies):
        after = game.play(states[-1], choose(states[-1]))
        if not np.isnan(game.outcome(after[0])):
            break
        states.append(after)
    return np.concatenate(states)


def _has_distinct_moves(spec: GameSpec, game: Game, rng: Rng) -> bool:
    states = random_game(game, rng, 150)
    lists, sides = _move_sets(game.positions(states)), set(game.status(states)[0])
    return sides <= {0, 1} and all(1 <= len(m) == len(set(m)) <= game.max_moves for m in lists)


def _always_ends(spec: GameSpec, game: Game, rng: Rng) -> bool:
    states, choose = game.start(4, rng), random_player(game, rng)
    for _ in range(10_000):  # the highest limit that a game may have
        if not (live := np.isnan(game.status(states)[1])).any():
            break
        states[live] = game.play(states[live], choose(states[live]))
    return bool((np.abs(game.status(states)[1]) <= 1).all())


def _notation_round_trips(spec: GameSpec, game: Game, rng: Rng) -> bool:
    state, notation = rng.choice(random_game(game, rng, 120)), game.notation
    return all(
        notation.parse_move(game, state, notation.format_move(state, move)) == move
        for move in game.legal_moves(state)
    )


def _symmetries_commute(spec: GameSpec, game: Game, rng: Rng) -> bool:
    if (
        game.python_transform
    ):  # an external game's validation tests its symmetries on its own states
        return True
    positions = game.positions(random_game(game, rng, 100))
    symmetries = rng.integers(game.symmetries, size=len(positions.states))
    mapped = game.transform(positions, symmetries)
    chosen = rng.integers(positions.offsets[:-1], positions.offsets[1:])
    after = game.play(positions.states, positions.moves[chosen])
    mapped_after = game.play(mapped.states, mapped.moves[chosen])
    return (
        _move_sets(mapped) == _move_sets(game.positions(mapped.states))
        and np.array_equal(game.transform(game.positions(after), symmetries).states, mapped_after)
        and np.array_equal(game.status(after)[1], game.status(mapped_after)[1], equal_nan=True)
    )


def _encoding_is_repeatable(spec: GameSpec, game: Game, rng: Rng) -> bool:
    encoding, used = spec.encoding({}), Buffers()
    first, second = (game.positions(random_game(game, rng, plies)) for plies in (90, 40))
    encoding.encode(first, used)
    again, fresh = encoding.encode(second, used), encoding.encode(second, Buffers())
    return all(np.array_equal(getattr(again, key), getattr(fresh, key)) for key in fresh._fields)


def _move_sets(positions: Positions) -> list[list[int]]:
    return [sorted(moves) for moves in np.split(positions.moves, positions.offsets[1:-1])]


def check_contract(spec: GameSpec, game: Game, rng: Rng) -> None:
    """Tries each of CONTRACT_CHECKS a few times. Raises ContractError for the first that fails."""
    for rule, holds in CONTRACT_CHECKS.items():
        with wrap_errors(f"trying whether {rule}"):
            require(all(holds(spec, game, rng) for _ in range(_TRIES)), f"it is not so that {rule}")


# Each rule of the contract, with a function that tests it once and returns whether it held.
CONTRACT_CHECKS: dict[str, Callable[[GameSpec, Game, Rng], bool]] = {
    "an unfinished game has distinct moves and a side to move": _has_distinct_moves,
    "every game ends, with an outcome from -1 to 1": _always_ends,
    "every move reads back from its notation": _notation_round_trips,
    "a symmetry commutes with the rules": _symmetries_commute,
    "a position is always encoded alike": _encoding_is_repeatable,
}
