"""Writes docs/parameters.md from the declarations that space files are checked against."""

from collections.abc import Iterator

from engines.agents import AGENTS
from engines.command.program import ProgramNeeds
from engines.games import GAMES
from engines.protocol import Evaluation
from engines.settings import Setting, declared
from explore.space.reader import OBJECTIVE_SETTINGS, STUDY_SETTINGS
from explore.values import describe_range
from reports.words import listed, show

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
        "`evaluate`": declared(Evaluation),
        "`needs` of a [command](own-trainer.md)": declared(ProgramNeeds),
    }
    for agent_name, agent in AGENTS.items():
        if not agent.can_play:  # a command's parameters are its own
            continue
        by_game = {
            name: declared(*(group for group in agent.groups(game) if group != game.rule_settings))
            for name, game in GAMES.items()
        }
        first, *others = by_game.values()
        shared = {k: s for k, s in first.items() if all(other.get(k) == s for other in others)}
        sections[f"`parameters` of {agent_name}"] = shared
        for own in by_game.values():
            alike = listed([name for name, other in by_game.items() if other == own])
            if more := {key: each for key, each in own.items() if key not in shared}:
                sections[f"More `parameters` of {agent_name} in {alike}"] = more
    for name, game in GAMES.items():
        title = f"The rules of {name}, in `evaluate.rules` and a learner's `parameters`"
        sections[title] = declared(game.rule_settings)
    return "\n".join(
        [_INTRODUCTION, *("\n".join(_table(*section)) for section in sections.items())]
    )


def _table(title: str, settings: dict[str, Setting]) -> Iterator[str]:
    yield f"## {title}\n\n| key | values | default | meaning |\n|---|---|---|---|"
    for name, declaration in settings.items():
        whole = ", whole" if type(declaration.default) is int else ""
        values = f"{describe_range(declaration)}{whole}"
        yield f"| `{name}` | {values} | {show(declaration.default)} | {declaration.help} |"
    yield ""


if __name__ == "__main__":
    print(reference_page(), end="")
