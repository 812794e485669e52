"""Moved definitions."""

from engines.agents import AGENTS
from engines.games import GAMES
from engines.settings import Setting
from explore.strategies import GRID, STRATEGIES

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
