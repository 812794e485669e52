"""Alembic's environment, and a script for each version of the schema."""
