"""A prepared domain on disk: its manifest, its images and their check."""
