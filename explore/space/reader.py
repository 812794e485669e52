"""Reads a space file, and names all its mistakes at once."""

import itertools
import json
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from engines.agents import AGENTS
from engines.alphazero.settings import INIT_FROM, NO_CHECKPOINT
from engines.games.spec import GameSpec
from engines.jobs import LEARNER_SETTINGS, Budget, Evaluation
from engines.player_specs import RANDOM
from engines.settings import Setting, declared_settings
from engines.tables import RecordTable, identifier
from explore.shipped import SPACES, find_file
from explore.space.axes import read_axes
from explore.space.document import (
    MAX_BYTES,
    ErrorCollector,
    SourceLocation,
    YamlNode,
    entries,
    items,
    parse_document,
    parse_yaml,
    read_text,
)
from explore.space.expressions import COST_KEYS, Constraint, read_cost
from explore.space.games import TableLoader, game_of_space
from explore.space.grid import Grid
from explore.space.models import OBJECTIVE_SETTINGS, STUDY_SETTINGS
from explore.space.parameters import PROGRAM_KEYS, read_program, refuse_unheard
from explore.space.references import is_lone_setting, parse_opponent, pointer_reader
from explore.space.space import MAX_CHECKED_DESIGNS, Run, Space, weights_mismatch
from explore.strategies import GRID, STRATEGIES
from explore.units import parse_duration, parse_name
from measure.text import format_params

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
    found = find_file(path, SPACES)
    return parse_space(read_text(found, MAX_BYTES), found, overrides)


def parse_space(
    text: str,
    path: Path,
    overrides: Mapping[str, object] | None,
    kept: Mapping[str, RecordTable] | None = None,
) -> Space:
    """`kept` stands in for the files that it names."""
    errors = ErrorCollector()
    root = parse_document(text, path, errors, "a space file", "game: hive")
    written = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (overrides or {}).items()
    }
    for key, value in written.items():
        node = parse_yaml(value, f"--set {key}", errors, numbered=False)
        root = _with_override(root, _key_path(key), node)

    plain = {key: each for key, each in STUDY_SETTINGS.items() if key != "game"}
    study = errors.settings(entries(root), plain)
    agent = AGENTS[study["agent"]]
    game_name, passports = game_of_space(root, agent.can_play, kept or {}, errors)
    program = None if agent.can_play else read_program(root, path, errors)
    agent, game = agent.with_program(program), agent.game_spec_of(game_name)
    parameters = agent.parameters(game)
    errors.homes = _homes(parameters, game)
    tables = TableLoader(
        parameters | declared_settings(game.rule_settings), {**(kept or {}), **passports}
    )
    if not program:
        errors.readers = tables.readers | {INIT_FROM: pointer_reader(parameters, tables.readers)}
    sections = (*STUDY_SETTINGS, *_SECTIONS, *(PROGRAM_KEYS if program else ()))
    keys = errors.mapping(root, "the file", sections)
    grid = _read_grid(keys, parameters, errors)
    if program:
        errors.readers = {}  # its parameters may have the names of other keys
        refuse_unheard(program, keys, grid, errors)
    objective = errors.mapping(
        keys.get("objective"), "objective", (*OBJECTIVE_SETTINGS, "opponent")
    )
    named = objective.get("opponent", YamlNode(root.place, RANDOM))
    opponent = errors.parsed(named, "opponent", partial(parse_opponent, game)) or RANDOM
    evaluation = _read_evaluation(keys.get("evaluate"), game, opponent, errors)
    tested = {name for name, value in evaluation.rules.items() if isinstance(value, RecordTable)}
    grid = replace(grid, fixed=tables.filled(grid.fixed, evaluation.rules))
    evaluation = replace(evaluation, rules=tables.filled(evaluation.rules, grid.fixed))
    values_of = partial(grid.values_of, declarations=parameters)
    if not len(errors):
        _refuse_idle(keys.get("parameters"), grid, agent.unused_parameters(game, values_of), errors)
    learns = agent.may_learn(values_of)
    if not learns:
        evaluation = replace(
            evaluation, **{key: getattr(Evaluation, key) for key in LEARNER_SETTINGS}
        )
    space = Space(
        name=errors.parsed(keys.get("name", YamlNode(root.place, path.stem)), "name", parse_name)
        or "",
        game=game_name,
        agent=study["agent"],
        grid=grid,
        budget=_read_budget(keys.get("budget", YamlNode(root.place, "")), learns, errors),
        evaluation=evaluation,
        objective=errors.settings(objective, OBJECTIVE_SETTINGS) | {"opponent": opponent},
        strategy=study["strategy"],
        repeats=study["repeats"],
        seed=study["seed"],
        multiplier=study["multiplier"],
        cost=read_cost(keys.get("cost"), parameters, errors),
        path=str(path),
        text=text,
        overrides=written,
        tables=tables.found,
        program=program,
    )
    errors.raise_if_any()
    if space.configurations == 0:
        place = keys.get("constraints", root).place
        errors.add(place, "no configuration meets the constraints; loosen one")
    errors.raise_if_any()
    for key_path, conflict in conflicts(space, tested):
        errors.add(_place_of(root, key_path), f"{key_path[-1]}: {conflict}")
    errors.raise_if_any()
    return space


def _place_of(node: YamlNode, path: Sequence[str]) -> SourceLocation:
    """Of a key, or of the nearest above it that is written."""
    child = entries(node).get(path[0]) if path else None
    return _place_of(child, path[1:]) if child else node.place


def _homes(parameters: dict[str, Setting], game: GameSpec) -> dict[str, str]:
    return (
        dict.fromkeys([*STUDY_SETTINGS, *_SECTIONS], "at the top level, with no indentation")
        | dict.fromkeys([*declared_settings(Evaluation), "opponents", "rules"], "under 'evaluate'")
        | dict.fromkeys(["time", "iterations"], "under 'budget'")
        | dict.fromkeys(PROGRAM_KEYS, "at the top level, beside 'agent: command'")
        | dict.fromkeys(COST_KEYS, "under 'cost'")
        | dict.fromkeys(parameters, "under 'parameters'")
        | {
            rule: "under 'parameters' or 'evaluate.rules'"
            if rule in parameters
            else "under 'evaluate.rules'"
            for rule in declared_settings(game.rule_settings)
        }
    )


def _key_path(key: str) -> list[str]:
    path = [identifier(part) for part in key.split(".")]
    is_parameter = len(path) == 1 and path[0] not in (*STUDY_SETTINGS, *_SECTIONS, *PROGRAM_KEYS)
    return ["parameters", *path] if is_parameter else path


def _with_override(node: YamlNode, path: list[str], value: YamlNode) -> YamlNode:
    if not path:
        return value
    own = entries(node)
    child = own.get(path[0], YamlNode(SourceLocation(value.place.source), ""))
    if path[0] == "budget":
        child = _full_budget(child)
    return replace(node, value=own | {path[0]: _with_override(child, path[1:], value)})


def _read_grid(
    keys: dict[str, YamlNode], known: dict[str, Setting], errors: ErrorCollector
) -> Grid:
    nodes = errors.mapping(keys.get("parameters"), "parameters", known)
    varied = {name: node for name, node in nodes.items() if not isinstance(node.value, str)}
    constraints = [
        errors.parsed(node, "constraint", lambda text: Constraint(text, known))
        for node in (items(keys["constraints"]) if "constraints" in keys else [])
    ]
    return Grid(
        axes={axis.name: axis for axis in read_axes(varied, known, errors)},
        fixed=errors.settings(nodes, {name: known[name] for name in known if name not in varied}),
        constraints=[constraint for constraint in constraints if constraint],
    )


def _refuse_idle(
    node: YamlNode | None, grid: Grid, idle: dict[str, str | None], errors: ErrorCollector
) -> None:
    """Those that would repeat designs under false names, or that were meant for their twins."""
    for name, entry in entries(node).items():
        axis = grid.axes.get(name)
        if name in idle and (not axis.when if axis else idle[name]):
            fix = f"AlphaZero's is '{idle[name]}'" if idle[name] else "remove it, or add a 'when'"
            errors.add(entry.place, f"{name}: none of the listed players reads it; {fix}")


def _full_budget(node: YamlNode) -> YamlNode:
    """`budget: 10s` is short for `budget: {time: 10s}`."""
    return replace(node, value={"time": node}) if isinstance(node.value, str) else node


def _read_budget(node: YamlNode, is_needed: bool, errors: ErrorCollector) -> Budget:
    """An empty limit is no limit. A budget that is not needed is checked, and then dropped."""
    before = len(errors)
    keys = errors.mapping(_full_budget(node), "budget", ("time", "iterations"))
    with_program = {key: child for key, child in keys.items() if child.value != ""}
    if is_needed and not with_program and len(errors) == before:
        errors.add(node.place, "the budget is missing; add a line like 'budget: {time: 10s}'")
    limits: dict[str, Any] = {}
    if "time" in with_program:
        limits["seconds"] = errors.parsed(with_program["time"], "budget", parse_duration)
    if "iterations" in with_program:
        limits["iterations"] = errors.setting(with_program["iterations"], "iterations", _ITERATIONS)
    return Budget(**limits) if is_needed else Budget()


def _read_evaluation(
    node: YamlNode | None, game: GameSpec, objective_opponent: str, errors: ErrorCollector
) -> Evaluation:
    """Random and the objective's opponent are played whether they are listed or not."""
    settings, rules = declared_settings(Evaluation), declared_settings(game.rule_settings)
    settings["opening_plies"] = replace(settings["opening_plies"], default=game.opening_plies)
    keys = errors.mapping(node, "evaluate", (*settings, "opponents", "rules"))
    listed = _read_opponents(keys["opponents"], game, errors) if "opponents" in keys else []
    return Evaluation(
        **errors.settings(keys, settings),
        opponents=tuple(dict.fromkeys([RANDOM, *listed, objective_opponent])),
        rules=errors.settings(errors.mapping(keys.get("rules"), "evaluate.rules", rules), rules),
    )


def _read_opponents(node: YamlNode, game: GameSpec, errors: ErrorCollector) -> list[str]:
    """YAML cuts `[uct:simulations=5, exploration=1]` at the comma, and this joins it again."""
    names: list[YamlNode] = []
    for item in items(node):
        if names and is_lone_setting(str(item.value)) and isinstance(names[-1].value, str):
            item = YamlNode(names[-1].place, f"{names.pop().value},{item.value}")
        names.append(item)
    if not names:
        errors.add(node.place, "opponents: the list is empty; write [random]")
    read = partial(parse_opponent, game)
    return list(filter(None, (errors.parsed(name, "opponents", read) for name in names)))


# Finds the values of a space that are each allowed, but do not go together.


def conflicts(space: Space, tested: Container[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path of a key to change, and what is wrong with it.

    `tested` has the evaluation's rules for which the space names a file.
    """
    spec = space.game_spec
    if space.strategy == GRID:
        others = ", ".join(name for name in STRATEGIES if name != GRID)
        fix = f"add 'points: 3', or choose a strategy that takes any value in it: {others}"
        for name in space.grid.continuous_axes:
            yield ("parameters", name), f"a grid needs either 'points' or 'step' in a range; {fix}"
    elif space.has_local_origins:
        fix = "use the strategy grid, or start from another study's trials, written STUDY/"
        yield ("parameters", INIT_FROM), f"{space.strategy} might never run the origin; {fix}"
    for name, declaration in declared_settings(spec.rule_settings).items():
        if declaration.layout and name in space.axes and name not in tested:
            fix = f"name the one that all designs are tested on, in evaluate.rules.{name}"
            yield ("parameters", name), f"it is an axis, so {fix}"
    if spec.rule_conflicts:
        for name, conflict in spec.rule_conflicts(space.evaluation.rules):
            yield ("evaluate", "rules", name), conflict
        for design in space.grid.weighted_designs(
            declared_settings(spec.rule_settings), MAX_CHECKED_DESIGNS
        ):
            for name, conflict in spec.rule_conflicts({**space.grid.fixed, **design}):
                yield ("parameters", name), conflict
    designs = itertools.islice(space.grid, MAX_CHECKED_DESIGNS if space.has_local_origins else 0)
    if fault := next(filter(None, (_twin_fault(space, Run(each, 0)) for each in designs)), None):
        yield ("parameters", INIT_FROM), fault


def _twin_fault(space: Space, run: Run) -> str | None:
    checkpoint_ref = space.checkpoint_ref(run)
    if checkpoint_ref is None or checkpoint_ref.study or checkpoint_ref.trial is not None:
        return None
    twin, last = space.twin(run), space.evaluation.checkpoints
    held = {**space.defaults, **space.grid.fixed, **twin.design}
    changes = {**checkpoint_ref.changes, INIT_FROM: NO_CHECKPOINT}
    if checkpoint_ref.checkpoint and checkpoint_ref.checkpoint > last:
        return f"{checkpoint_ref}: the last checkpoint is {last}; raise evaluate.checkpoints"
    if twin not in space or not changes.items() <= held.items():
        wanted = format_params({**twin.design, **changes})
        return (
            f"{checkpoint_ref}: the space has no design with {wanted}; add it, or name its STUDY/"
        )
    reason = weights_mismatch(space.job(twin), space.job(run))
    return reason and f"{checkpoint_ref}: {reason}"
