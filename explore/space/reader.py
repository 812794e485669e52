"""Reads a space file, and names all its mistakes at once."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engines.agents import AGENTS
from engines.contenders import RANDOM
from engines.games import GAMES
from engines.games.spec import GameSpec
from engines.protocol import FOR_LEARNERS, Budget, Evaluation
from engines.settings import Setting, declared
from engines.tables import Table
from engines.training.settings import INIT_FROM
from engines.words import identifier
from explore.agent_names import is_lone_setting, parse_opponent
from explore.shipped import SPACES, shipped_or_own
from explore.space.axes import read_axes
from explore.space.coherence import conflicts
from explore.space.declared import COST_KEYS, read_cost
from explore.space.document import (
    MAX_BYTES,
    Checker,
    Node,
    Place,
    entries,
    items,
    parse,
    parse_document,
)
from explore.space.expressions import Constraint
from explore.space.games import game_of_space
from explore.space.grid import Grid
from explore.space.pointers import pointer_reader
from explore.space.program import PROGRAM_KEYS, read_program, refuse_unheard
from explore.space.space import Space
from explore.space.strategies import GRID, STRATEGIES
from explore.space.tables import Tables
from explore.text import read_text
from explore.values import parse_duration, parse_name

STUDY_SETTINGS = {
    "game": Setting(
        "hive",
        "The game, or [your own](own-game.md). Required, unless the agent is `command`.",
        choices=tuple(GAMES),
    ),
    "agent": Setting("alphazero", "The kind of engine that is explored.", choices=tuple(AGENTS)),
    "strategy": Setting(
        GRID, "How designs are [chosen](strategies.md).", choices=tuple(STRATEGIES)
    ),
    "repeats": Setting(1, "Seeds for each configuration.", low=1, high=1_000_000),
    "multiplier": Setting(
        1,
        "The combinations of other settings that the file does not list. `forecast` counts each "
        "run this many times, and `run` once.",
        low=1,
        high=10**15,
    ),
    "seed": Setting(0, "Seeds the trials and the evaluation's openings.", low=0, high=2**32 - 1),
}
OBJECTIVE_SETTINGS = {
    "metric": Setting(
        "win_rate",
        "What designs are ranked by. A score counts a draw as half a win.",
        choices=("win_rate", "score"),
    ),
}
_SECTIONS = ("name", "parameters", "constraints", "budget", "evaluate", "objective", "cost")
_ITERATIONS = Setting(1, "", low=1, high=1_000_000_000)


def load_space(
    path: str | os.PathLike[str], overrides: Mapping[str, object] | None = None
) -> Space:
    """Reads and checks a space file, or a shipped one by its name, such as `hive`.

    It raises InputError with a line for each mistake.
    `overrides` does what `--set` does: each key is a parameter or a dotted key such as
    `evaluate.games`, and each value is YAML text, or a number, flag, list or dict.
    """
    found = shipped_or_own(path, SPACES)
    return parse_space(read_text(found, MAX_BYTES), found, overrides)


def parse_space(
    text: str,
    path: Path,
    overrides: Mapping[str, object] | None,
    kept: Mapping[str, Table] | None = None,
) -> Space:
    """`kept` stands in for the files that it names."""
    checker = Checker()
    root = parse_document(text, path, checker, "a space file", "game: hive")
    written = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (overrides or {}).items()
    }
    for key, value in written.items():
        node = parse(value, f"--set {key}", checker, numbered=False)
        root = _with_override(root, _key_path(key), node)

    plain = {key: each for key, each in STUDY_SETTINGS.items() if key != "game"}
    study = checker.settings(entries(root), plain)
    agent = AGENTS[study["agent"]]
    game_name, passports = game_of_space(root, agent.can_play, kept or {}, checker)
    program = None if agent.can_play else read_program(root, path, checker)
    agent, game = agent.given(program), agent.rules_of(game_name)
    parameters = agent.parameters(game)
    checker.homes = _homes(parameters, game)
    tables = Tables(parameters | declared(game.rule_settings), {**(kept or {}), **passports})
    if not program:
        checker.readers = tables.readers | {INIT_FROM: pointer_reader(parameters, tables.readers)}
    sections = (*STUDY_SETTINGS, *_SECTIONS, *(PROGRAM_KEYS if program else ()))
    keys = checker.mapping(root, "the file", sections)
    grid = _read_grid(keys, parameters, checker)
    if program:
        checker.readers = {}  # its parameters may have the names of other keys
        refuse_unheard(program, keys, grid, checker)
    objective = checker.mapping(
        keys.get("objective"), "objective", (*OBJECTIVE_SETTINGS, "opponent")
    )
    named = objective.get("opponent", Node(root.place, RANDOM))
    opponent = checker.parsed(named, "opponent", partial(parse_opponent, game)) or RANDOM
    evaluation = _read_evaluation(keys.get("evaluate"), game, opponent, checker)
    tested = {name for name, value in evaluation.rules.items() if isinstance(value, Table)}
    grid = replace(grid, fixed=tables.filled(grid.fixed, evaluation.rules))
    evaluation = replace(evaluation, rules=tables.filled(evaluation.rules, grid.fixed))
    values_of = partial(grid.values_of, declarations=parameters)
    if not len(checker):
        _refuse_idle(keys.get("parameters"), grid, agent.idle_parameters(game, values_of), checker)
    learns = agent.may_learn(values_of)
    if not learns:
        evaluation = replace(evaluation, **{key: getattr(Evaluation, key) for key in FOR_LEARNERS})
    space = Space(
        name=checker.parsed(keys.get("name", Node(root.place, path.stem)), "name", parse_name)
        or "",
        game=game_name,
        agent=study["agent"],
        grid=grid,
        budget=_read_budget(keys.get("budget", Node(root.place, "")), learns, checker),
        evaluation=evaluation,
        objective=checker.settings(objective, OBJECTIVE_SETTINGS) | {"opponent": opponent},
        strategy=study["strategy"],
        repeats=study["repeats"],
        seed=study["seed"],
        multiplier=study["multiplier"],
        cost=read_cost(keys.get("cost"), parameters, checker),
        path=str(path),
        text=text,
        overrides=written,
        tables=tables.found,
        program=program,
    )
    checker.finish()
    if space.configurations == 0:
        place = keys.get("constraints", root).place
        checker.note(place, "no configuration meets the constraints; loosen one")
    checker.finish()
    for key_path, conflict in conflicts(space, tested):
        checker.note(_place_of(root, key_path), f"{key_path[-1]}: {conflict}")
    checker.finish()
    return space


def _place_of(node: Node, path: Sequence[str]) -> Place:
    """Of a key, or of the nearest above it that is written."""
    child = entries(node).get(path[0]) if path else None
    return _place_of(child, path[1:]) if child else node.place


def _homes(parameters: dict[str, Setting], game: GameSpec) -> dict[str, str]:
    return (
        dict.fromkeys([*STUDY_SETTINGS, *_SECTIONS], "at the top level, with no indentation")
        | dict.fromkeys([*declared(Evaluation), "opponents", "rules"], "under 'evaluate'")
        | dict.fromkeys(["time", "iterations"], "under 'budget'")
        | dict.fromkeys(PROGRAM_KEYS, "at the top level, beside 'agent: command'")
        | dict.fromkeys(COST_KEYS, "under 'cost'")
        | dict.fromkeys(parameters, "under 'parameters'")
        | {
            rule: "under 'parameters' or 'evaluate.rules'"
            if rule in parameters
            else "under 'evaluate.rules'"
            for rule in declared(game.rule_settings)
        }
    )


def _key_path(key: str) -> list[str]:
    path = [identifier(part) for part in key.split(".")]
    is_parameter = len(path) == 1 and path[0] not in (*STUDY_SETTINGS, *_SECTIONS, *PROGRAM_KEYS)
    return ["parameters", *path] if is_parameter else path


def _with_override(node: Node, path: list[str], value: Node) -> Node:
    if not path:
        return value
    own = entries(node)
    child = own.get(path[0], Node(Place(value.place.source), ""))
    if path[0] == "budget":
        child = _full_budget(child)
    return replace(node, value=own | {path[0]: _with_override(child, path[1:], value)})


def _read_grid(keys: dict[str, Node], known: dict[str, Setting], checker: Checker) -> Grid:
    nodes = checker.mapping(keys.get("parameters"), "parameters", known)
    varied = {name: node for name, node in nodes.items() if not isinstance(node.value, str)}
    constraints = [
        checker.parsed(node, "constraint", lambda text: Constraint(text, known))
        for node in (items(keys["constraints"]) if "constraints" in keys else [])
    ]
    return Grid(
        axes={axis.name: axis for axis in read_axes(varied, known, checker)},
        fixed=checker.settings(nodes, {name: known[name] for name in known if name not in varied}),
        constraints=[constraint for constraint in constraints if constraint],
    )


def _refuse_idle(
    node: Node | None, grid: Grid, idle: dict[str, str | None], checker: Checker
) -> None:
    """Those that would repeat designs under false names, or that were meant for their twins."""
    for name, entry in entries(node).items():
        axis = grid.axes.get(name)
        if name in idle and (not axis.when if axis else idle[name]):
            fix = f"AlphaZero's is '{idle[name]}'" if idle[name] else "remove it, or add a 'when'"
            checker.note(entry.place, f"{name}: none of the listed players reads it; {fix}")


def _full_budget(node: Node) -> Node:
    """`budget: 10s` is short for `budget: {time: 10s}`."""
    return replace(node, value={"time": node}) if isinstance(node.value, str) else node


def _read_budget(node: Node, is_needed: bool, checker: Checker) -> Budget:
    """An empty limit is no limit. A budget that is not needed is checked, and then dropped."""
    before = len(checker)
    keys = checker.mapping(_full_budget(node), "budget", ("time", "iterations"))
    given = {key: child for key, child in keys.items() if child.value != ""}
    if is_needed and not given and len(checker) == before:
        checker.note(node.place, "the budget is missing; add a line like 'budget: {time: 10s}'")
    limits: dict[str, Any] = {}
    if "time" in given:
        limits["seconds"] = checker.parsed(given["time"], "budget", parse_duration)
    if "iterations" in given:
        limits["iterations"] = checker.setting(given["iterations"], "iterations", _ITERATIONS)
    return Budget(**limits) if is_needed else Budget()


def _read_evaluation(
    node: Node | None, game: GameSpec, objective_opponent: str, checker: Checker
) -> Evaluation:
    """Random and the objective's opponent are played whether they are listed or not."""
    settings, rules = declared(Evaluation), declared(game.rule_settings)
    settings["opening_plies"] = replace(settings["opening_plies"], default=game.opening_plies)
    keys = checker.mapping(node, "evaluate", (*settings, "opponents", "rules"))
    listed = _read_opponents(keys["opponents"], game, checker) if "opponents" in keys else []
    return Evaluation(
        **checker.settings(keys, settings),
        opponents=tuple(dict.fromkeys([RANDOM, *listed, objective_opponent])),
        rules=checker.settings(checker.mapping(keys.get("rules"), "evaluate.rules", rules), rules),
    )


def _read_opponents(node: Node, game: GameSpec, checker: Checker) -> list[str]:
    """YAML cuts `[uct:simulations=5, exploration=1]` at the comma, and this joins it again."""
    names: list[Node] = []
    for item in items(node):
        if names and is_lone_setting(str(item.value)) and isinstance(names[-1].value, str):
            item = Node(names[-1].place, f"{names.pop().value},{item.value}")
        names.append(item)
    if not names:
        checker.note(node.place, "opponents: the list is empty; write [random]")
    read = partial(parse_opponent, game)
    return list(filter(None, (checker.parsed(name, "opponents", read) for name in names)))
