"""Alembic's environment and the migrations. A released migration is never edited."""
