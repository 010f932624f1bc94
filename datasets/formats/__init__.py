"""Publishers' file formats that are too long to read in a suite's own file."""
