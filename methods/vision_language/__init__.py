"""Methods that start from what a text tower makes of the classes' names."""
