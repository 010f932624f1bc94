"""From what a user typed to the trials that it means."""
