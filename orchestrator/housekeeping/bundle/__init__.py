"""Moves results between workspaces: `grid export` and `grid import`."""
