"""Runs trials on Ray. `job`, `worker` and `checkpoints` are what a node does, and need no Ray."""
