"""Moved."""

from engines.games.display import ANYWHERE as ANYWHERE
from engines.games.display import Renderer as Renderer
