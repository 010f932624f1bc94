"""Users' own methods and backbones, read and run from their files."""
