"""Seeded image generators, for the sets that stand in for hard-to-get ones."""
