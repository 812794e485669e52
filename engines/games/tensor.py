"""Moved."""

from engines.games.game import LegalMoves as LegalMoves
from engines.games.game import TensorGame as TensorGame
