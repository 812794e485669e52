"""Describes space files from the models and declarations that check them.

The JSON Schema is for editors. It knows only the usual spelling of each key and value, and `plan`
has the last word. The reference page is for people.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from engines.agents import AGENTS, AgentSpec
from engines.command.program import ProgramNeeds
from engines.games import GAMES
from engines.jobs import Evaluation
from engines.settings import Setting, declared_settings
from explore.space.models import (
    OBJECTIVE_SETTINGS,
    STUDY_SETTINGS,
    AxisSection,
    CommandSpaceFile,
    json_type,
    settings_model,
)
from explore.units import describe_range
from measure.text import format_value, join_words

SCHEMA_FILE_NAME = "space.schema.json"
Schema: TypeAlias = dict[str, Any]

_INTRODUCTION = """\
# Parameters

What a [space file](spaces.md) can set. `make docs` writes this page from the code's own
declarations. Where AZ-Hive's published value differs from our default, the last column gives it.
The parameters of `players` are also the settings of an [agent](agents.md#players) such as `uct`.
"""


class _SchemaGenerator(GenerateJsonSchema):
    """Leaves out titles, which would only repeat the keys, and defaults of None."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def get_default_value(self, schema: Any) -> Any:
        default = super().get_default_value(schema)
        return NoDefault if default is None else default


def space_schema() -> Schema:
    """Returns the JSON Schema of space files, with a case for each built-in game and agent."""
    schema = _schema_of(CommandSpaceFile)
    definitions, axis = schema.pop("$defs"), _schema_of(AxisSection)
    references: dict[tuple[str, Setting], Schema] = {}  # most are shared by games and agents

    def reference(name: str, declaration: Setting) -> Schema:
        if (name, declaration) not in references:
            key = name + "_" * sum(other == name for other, _ in references)
            definitions[key] = _parameter_schema(declaration, axis)
            references[name, declaration] = {"$ref": f"#/definitions/{key}"}
        return references[name, declaration]

    cases = []
    for game_name, game in GAMES.items():
        rules = _schema_of(settings_model(declared_settings(game.rule_settings)))
        for agent_name, agent in AGENTS.items():
            if not agent.can_play:  # a command's parameters are its own
                continue
            parameters = {key: reference(key, each) for key, each in agent.parameters(game).items()}
            sections = {
                "parameters": {"properties": parameters, "additionalProperties": False},
                "evaluate": {"properties": {"rules": rules}},
            }
            cases.append({"if": _is_case(game_name, agent_name), "then": {"properties": sections}})
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema} | {
        "title": "An az-explore space file",
        "description": "What to try, how long each try may train, and how all are tested.",
        "allOf": cases,
        "definitions": definitions,
    }


def _schema_of(model: Any) -> Schema:
    return TypeAdapter(model).json_schema(
        ref_template="#/definitions/{model}", schema_generator=_SchemaGenerator
    )


def _is_case(game: str, agent: str) -> Schema:
    required = ["game"] if agent == STUDY_SETTINGS["agent"].default else ["game", "agent"]
    properties = {"game": {"const": game}, "agent": {"const": agent}}
    return {"properties": properties, "required": required}


def _parameter_schema(declaration: Setting, axis: Schema) -> Schema:
    """Returns the schema of one value, a list of values, or an `axis` mapping of such values."""
    value = _schema_of(json_type(declaration))
    choices = {"type": "array", "items": value}
    keys = axis["properties"] | {"choices": choices, "low": value, "high": value}
    if type(declaration.default) not in (int, float):
        keys = {key: keys[key] for key in ("choices", "when")}
    mapping = {"type": "object", "properties": keys, "additionalProperties": False}
    notes = {"description": declaration.help, "default": declaration.default}
    return {"anyOf": [value, choices, mapping], **notes}


def reference_sections() -> dict[str, Mapping[str, Setting]]:
    """Returns every setting of a space file, grouped under the titles of the reference page."""
    sections: dict[str, Mapping[str, Setting]] = {
        "The top level": STUDY_SETTINGS,
        "`objective`": OBJECTIVE_SETTINGS,
        "`evaluate`": declared_settings(Evaluation),
        "`needs` of a [command](custom.md#your-own-trainer)": declared_settings(ProgramNeeds),
    }
    for name, agent in AGENTS.items():
        if agent.can_play:
            sections |= _agent_sections(name, agent)
    for name, game in GAMES.items():
        title = f"The rules of {name}, in `evaluate.rules` and a learner's `parameters`"
        sections[title] = declared_settings(game.rule_settings)
    return sections


def _agent_sections(name: str, agent: AgentSpec) -> dict[str, Mapping[str, Setting]]:
    """Returns the parameters that an agent has in all games, and then those of some games."""
    by_game = {
        game_name: declared_settings(
            *(group for group in agent.setting_groups(game) if group != game.rule_settings)
        )
        for game_name, game in GAMES.items()
    }
    first, *others = by_game.values()
    shared = {key: each for key, each in first.items() if all(o.get(key) == each for o in others)}
    sections: dict[str, Mapping[str, Setting]] = {f"`parameters` of {name}": shared}
    for own in by_game.values():
        games = join_words([game_name for game_name, other in by_game.items() if other == own])
        if more := {key: each for key, each in own.items() if key not in shared}:
            sections[f"More `parameters` of {name} in {games}"] = more
    return sections


def settings_table(settings: Mapping[str, Setting]) -> str:
    """Returns a Markdown table with a row for each of `settings`."""
    rows = ["| key | values | default | meaning |", "|---|---|---|---|"]
    for name, declaration in settings.items():
        values, default = describe_range(declaration), format_value(declaration.default)
        if type(declaration.default) is int:
            values += ", whole"
        rows.append(f"| `{name}` | {values} | {default} | {declaration.help} |")
    return "\n".join(rows)


def reference_page() -> str:
    """Returns the Markdown page that lists every setting."""
    sections = reference_sections().items()
    return "\n".join([_INTRODUCTION, *(f"## {t}\n\n{settings_table(s)}\n" for t, s in sections)])


if __name__ == "__main__":
    print(reference_page(), end="")
