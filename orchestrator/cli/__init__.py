"""The `dabench` command. A command parses, calls one function and prints."""
