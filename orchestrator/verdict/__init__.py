"""Which model to use on a target that has few labels or none, and how sure that is."""
