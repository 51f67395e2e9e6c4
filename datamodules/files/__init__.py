"""This package finds users' files, and reads tables of every kind as rows of strings."""
