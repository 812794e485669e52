"""Design spaces and profiles: reading and validating their files, and enumerating designs.

A file goes through `document` (YAML with line numbers) and `models` (pydantic). `reader` then
builds a `Space`, whose designs are in a `Grid`.
"""
