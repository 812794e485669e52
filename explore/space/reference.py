"""Writes docs/parameters.md from the declarations that space files are checked against."""

from collections.abc import Iterator

from engines.agents import AGENTS
from engines.contenders import CLASSICS
from engines.games import GAMES
from engines.protocol import Evaluation
from engines.settings import Setting, declared
from explore.space.reader import OBJECTIVE_SETTINGS, STUDY_SETTINGS
from explore.values import describe_range
from reports.words import show

_INTRODUCTION = """\
# Parameters

What a [space file](space-files.md) can set. `make docs` writes this page from the code's own
declarations. Where AZ-Hive's published value differs from our default, the last column gives it.
"""


def reference_page() -> str:
    sections = {
        "The top level": STUDY_SETTINGS,
        "`objective`": OBJECTIVE_SETTINGS,
        "`evaluate`": declared(Evaluation),
    }
    for name, classic in CLASSICS.items():
        if settings := declared(classic):
            sections[f"The [opponent](opponents.md) `{name}`"] = settings
    for game_name, game in GAMES.items():
        rules = declared(game.rule_settings)
        sections[f"The rules of {game_name}, in `parameters` and `evaluate.rules`"] = rules
        for agent_name, agent in AGENTS.items():
            others = {k: v for k, v in agent.parameters(game).items() if k not in rules}
            sections[f"`parameters` of {agent_name} in {game_name}"] = others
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
