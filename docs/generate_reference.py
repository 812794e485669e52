"""Prints docs/reference.md, from the commands' help, the API's docstrings and the settings."""

import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import typer

import explore
from engines.agents import AGENTS, AgentSpec
from engines.command import ProgramNeeds
from engines.games import GAMES
from engines.jobs import Evaluation
from engines.settings import Setting, declared_settings
from explore.cli.commands import app
from explore.space.models import OBJECTIVE_SETTINGS, STUDY_SETTINGS
from explore.units import describe_range
from measure.text import format_value, join_words

_INTRODUCTION = """\
# Reference

`make docs` writes this page from the code. It lists the [commands](#commands), the
[Python functions](#python) with the keys and tables that they return, the
[parameters](#parameters) of space files, and the [layouts](#layouts) of networks.

## Commands

`explore` and `python -m explore` are the same. Prefer the first in a folder that has its own
`measure.py` or `reports.py`. A space or a profile is a file, a file's name without `.yaml`, a
folder with a `space.yaml`, or else one that is shipped.

Results go to stdout, in UTF-8, and progress to stderr. With `--json`, stdout holds one JSON value:
what the Python function of the same name returns, with `null` for what is unknown. The exit status
is 0 for done (a cap reached counts), 1 for failed, 2 for bad input and 130 for interrupted."""
_PYTHON = """\
## Python

These names are the whole public API. All other modules and attributes may change."""
_PARAMETERS = """\
## Parameters

These are the keys of a [space file](spaces.md). Where AZ-Hive's published value differs from our
default, the last column gives it. The parameters of `players` are also the settings of a
[player](agents.md#players) such as `uct`."""
_LAYOUTS = """\
## Layouts

These say what a network's [inputs and outputs](networks.md#inputs-and-outputs) mean in our games.
A checkpoint or an ONNX file has its own in its metadata."""


def reference_page() -> str:
    """Returns the whole page, as Markdown."""
    parts = [_INTRODUCTION, *_commands(), _PYTHON, *_functions(), _PARAMETERS]
    for title, settings in _setting_groups().items():
        parts += [f"### {title}", _settings_table(settings)]
    return "\n\n".join([*parts, _LAYOUTS, *_layouts()]) + "\n"


def _commands() -> Iterator[str]:
    """Yields a heading, the help and a table of arguments and flags for each command."""
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        yield from (f"### explore {name}", inspect.cleandoc(command.help))
        if command.params:
            rows = ["| argument | meaning | default |", "|---|---|---|"]
            yield "\n".join([*rows, *map(_flag_row, command.params)])


def _flag_row(parameter: Any) -> str:
    flags = [flag for flag in parameter.opts if flag.startswith("-")]
    usage = " ".join(filter(None, [*flags, parameter.metavar]))
    has_default = parameter.default is not None and not isinstance(parameter.default, bool)
    return f"| `{usage}` | {parameter.help} | {parameter.default if has_default else ''} |"


def _functions() -> Iterator[str]:
    """Yields a heading, the signature and the docstring for each public name."""
    for name in explore.__all__:
        public = getattr(explore, name)
        yield f"### `explore.{name}`"
        if inspect.isfunction(public):
            signature = inspect.signature(public)
            bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
            call = f"{name}{inspect.Signature(bare)}"
            yield f"```\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"
        yield _markdown(inspect.getdoc(public) or "")


def _markdown(docstring: str) -> str:
    """Turns the sections of a Google-style docstring into paragraphs and lists."""
    body, *sections = re.split(r"^(Args|Returns|Raises):\n", docstring, flags=re.MULTILINE)
    parts = [body.strip()]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        text = textwrap.dedent(indented).strip()
        if title != "Returns":
            text = re.sub(r"^(\w+):", r"- `\1`:", text, flags=re.MULTILINE)
        parts += [f"**{title}**", text]
    return "\n\n".join(parts)


def _setting_groups() -> dict[str, Mapping[str, Setting]]:
    """Returns every setting of a space file, grouped under the titles of the reference page."""
    sections: dict[str, Mapping[str, Setting]] = {
        "The top level": STUDY_SETTINGS,
        "`objective`": OBJECTIVE_SETTINGS,
        "`evaluate`": declared_settings(Evaluation),
        "`needs` of a [command](trainers.md)": declared_settings(ProgramNeeds),
    }
    for name, agent in AGENTS.items():
        if agent.can_play:
            sections |= _agent_groups(name, agent)
    for name, game in GAMES.items():
        title = f"The rules of {name}, in `evaluate.rules` and a learner's `parameters`"
        sections[title] = declared_settings(game.rule_settings)
    return sections


def _agent_groups(name: str, agent: AgentSpec) -> dict[str, Mapping[str, Setting]]:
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


def _settings_table(settings: Mapping[str, Setting]) -> str:
    """Returns a Markdown table with a row for each of `settings`."""
    rows = ["| key | values | default | meaning |", "|---|---|---|---|"]
    for name, declaration in settings.items():
        values, default = describe_range(declaration), format_value(declaration.default)
        if type(declaration.default) is int:
            values += ", whole"
        rows.append(f"| `{name}` | {values} | {default} | {declaration.help} |")
    return "\n".join(rows)


def _layouts() -> Iterator[str]:
    """Yields a heading and a table for each game."""
    for name, game in GAMES.items():
        rows = ["| with | means |", "|---|---|"]
        for parameter, texts in game.layouts.items():
            rows += [f"| `{parameter}: {format_value(k)}` | {text} |" for k, text in texts.items()]
        yield from (f"### The layouts of {name}", "\n".join(rows))


if __name__ == "__main__":
    print(reference_page(), end="")
