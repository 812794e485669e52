"""The one spelling of a word that people type."""

import re
import unicodedata


def identifier(text: str) -> str:
    """`Binary Planes` and `binary-planes` are both `binary_planes`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().lower())
