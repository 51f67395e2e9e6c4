"""Reading users' files: paths, and tables of every kind as rows of strings."""
