"""Moved."""

from engines.games.draft import ROSTER_SCHEMA as ROSTER_SCHEMA
from engines.games.draft import STANDARD as STANDARD
from engines.games.draft import load_characters as load_characters
