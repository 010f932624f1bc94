"""Short trials on generated images, for `doctor`, `methods check` and `grid plan --time`."""
