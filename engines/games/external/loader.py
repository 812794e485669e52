"""Moved."""

from engines.games.external import ENTRY_POINTS as ENTRY_POINTS
from engines.games.external import FILE as FILE
from engines.games.external import INSTALLED as INSTALLED
from engines.games.external import OPENSPIEL as OPENSPIEL
from engines.games.external import GameContractError as GameContractError
from engines.games.external import GameSource as GameSource
from engines.games.external import wrap_game_errors as wrap_game_errors
