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
    for agent_name, agent in AGENTS.items():
        by_game = {name: agent.groups(game) for name, game in GAMES.items()}
        first, *others = by_game.values()
        shared = [group for group in first if all(group in groups for groups in others)]
        sections[f"`parameters` of {agent_name}"] = declared(*shared)
        for game_name, groups in by_game.items():
            rules = GAMES[game_name].rule_settings
            if own := declared(*(group for group in groups if group not in [*shared, rules])):
                sections[f"More `parameters` of {agent_name} in {game_name}"] = own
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
