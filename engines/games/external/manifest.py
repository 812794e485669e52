"""Moved."""

from engines.games.external import ExternalGameSpec as ExternalGameSpec
from engines.games.external import GameManifest as GameManifest
