"""Moved."""

from engines.games.display import NotationError as NotationError
from engines.games.display import at_move as at_move
