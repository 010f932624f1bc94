"""Where the workspace and the data folder are, unless the user says otherwise."""

from platformdirs import user_cache_dir

DEFAULT_WORKSPACE = "dabench-runs"
DEFAULT_DATA_DIR = user_cache_dir("dabench")
SHEET_LENGTH = 50  # images that `trial check` lists
