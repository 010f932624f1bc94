"""A finished trial as a model: to label new images, or to use without dabench."""
