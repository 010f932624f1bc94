"""The user's own suites: `dabench data add`."""
