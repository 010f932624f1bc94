"""Lists, deletes, exports and imports the grids of a workspace."""
