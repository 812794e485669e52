"""A JSON Schema of space files, from the declarations. It is for editors, and `plan` is the judge.

It knows only the usual spelling of each key and value.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from engines.agents import AGENTS
from engines.command.program import ProgramNeeds
from engines.games import GAMES
from engines.jobs import Evaluation
from engines.settings import Setting, declared_settings
from explore.space.expressions import COST_KEYS
from explore.space.models import OBJECTIVE_SETTINGS, STUDY_SETTINGS
from explore.units import describe_range
from measure.text import format_value, join_words

SCHEMA_FILE_NAME = "space.schema.json"
Schema: TypeAlias = dict[str, Any]

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_AMOUNT = {"type": ["string", "number"]}
_TEXTS = {"type": ["string", "array"], "items": {"type": "string"}}


def space_schema() -> Schema:
    definitions: dict[str, Schema] = {}

    def parameter(name: str, declaration: Setting) -> Schema:
        """Games and agents have most of theirs in common."""
        axis, key = _axis(declaration), name
        while definitions.setdefault(key, axis) != axis:
            key += "_"
        return {"$ref": f"#/definitions/{key}"}

    cases = []
    for game, spec in GAMES.items():
        rules = {"properties": {"rules": _mapping(_values(declared_settings(spec.rule_settings)))}}
        for name, agent in AGENTS.items():
            if agent.can_play:
                own = {key: parameter(key, each) for key, each in agent.parameters(spec).items()}
                then = {"properties": {"parameters": _mapping(own), "evaluate": rules}}
                cases.append({"if": _is(game, name), "then": then})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An az-explore space file",
        **_mapping(_top_level()),
        "allOf": cases,
        "definitions": definitions,
    }


def _top_level() -> Schema:
    limits = {"time": _AMOUNT, "iterations": {"type": "integer", "minimum": 1}}
    evaluate = _values(declared_settings(Evaluation)) | {
        "opponents": _TEXTS,
        "rules": {"type": "object"},
    }
    game = STUDY_SETTINGS["game"]
    return _values(STUDY_SETTINGS) | {
        "game": {"type": "string", "examples": list(game.choices), "description": game.help},
        "name": _AMOUNT | {"description": "The study's. Default: the file's."},
        "parameters": {
            "type": "object",
            "description": "One value is fixed, and more are an axis.",
        },
        "constraints": _TEXTS,
        "budget": {"anyOf": [_AMOUNT, _mapping(limits)], "description": "Of each trial."},
        "evaluate": _mapping(evaluate),
        "objective": _mapping(_values(OBJECTIVE_SETTINGS) | {"opponent": {"type": "string"}}),
        "cost": _mapping(dict.fromkeys(COST_KEYS, _AMOUNT)),
        "command": {"type": ["array", "string"], "description": "What `agent: command` runs."},
        "needs": _mapping(_values(declared_settings(ProgramNeeds))),
        "grace": _AMOUNT | {"description": "From a command's budget until it is stopped."},
    }


def _is(game: str, agent: str) -> Schema:
    required = ["game"] if agent == STUDY_SETTINGS["agent"].default else ["game", "agent"]
    return {
        "properties": {"game": {"const": game}, "agent": {"const": agent}},
        "required": required,
    }


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _values(declarations: Mapping[str, Setting]) -> Schema:
    return {name: _value(each) | _notes(each) for name, each in declarations.items()}


def _value(declaration: Setting) -> Schema:
    if declaration.choices:
        return {"enum": list(declaration.choices)}
    bounds = {"minimum": declaration.low, "maximum": declaration.high}.items()
    return {"type": _TYPES[type(declaration.default)]} | {k: x for k, x in bounds if x is not None}


def _notes(declaration: Setting) -> Schema:
    return {"description": declaration.help, "default": declaration.default}


def _axis(declaration: Setting) -> Schema:
    value = _value(declaration)
    choices = {"type": "array", "items": value}
    keys: Schema = {"choices": choices, "when": {"type": "object"}}
    if type(declaration.default) in (int, float):
        keys |= {"low": value, "high": value, "step": {"type": "number"}}
        keys |= {"points": {"type": "integer"}, "log": {"type": "boolean"}}
    return {"anyOf": [value, choices, _mapping(keys)], **_notes(declaration)}


# Writes docs/parameters.md from the declarations that space files are checked against.

_INTRODUCTION = """\
# Parameters

What a [space file](space-files.md) can set. `make docs` writes this page from the code's own
declarations. Where AZ-Hive's published value differs from our default, the last column gives it.
The parameters of `players` are also the settings of an [agent](opponents.md) such as `uct`.
"""


def reference_page() -> str:
    sections = {
        "The top level": STUDY_SETTINGS,
        "`objective`": OBJECTIVE_SETTINGS,
        "`evaluate`": declared_settings(Evaluation),
        "`needs` of a [command](own-trainer.md)": declared_settings(ProgramNeeds),
    }
    for agent_name, agent in AGENTS.items():
        if not agent.can_play:  # a command's parameters are its own
            continue
        by_game = {
            name: declared_settings(
                *(group for group in agent.setting_groups(game) if group != game.rule_settings)
            )
            for name, game in GAMES.items()
        }
        first, *others = by_game.values()
        shared = {k: s for k, s in first.items() if all(other.get(k) == s for other in others)}
        sections[f"`parameters` of {agent_name}"] = shared
        for own in by_game.values():
            alike = join_words([name for name, other in by_game.items() if other == own])
            if more := {key: each for key, each in own.items() if key not in shared}:
                sections[f"More `parameters` of {agent_name} in {alike}"] = more
    for name, game in GAMES.items():
        title = f"The rules of {name}, in `evaluate.rules` and a learner's `parameters`"
        sections[title] = declared_settings(game.rule_settings)
    return "\n".join(
        [_INTRODUCTION, *("\n".join(_table(*section)) for section in sections.items())]
    )


def _table(title: str, settings: dict[str, Setting]) -> Iterator[str]:
    yield f"## {title}\n\n| key | values | default | meaning |\n|---|---|---|---|"
    for name, declaration in settings.items():
        whole = ", whole" if type(declaration.default) is int else ""
        values = f"{describe_range(declaration)}{whole}"
        yield f"| `{name}` | {values} | {format_value(declaration.default)} | {declaration.help} |"
    yield ""


if __name__ == "__main__":
    print(reference_page(), end="")
