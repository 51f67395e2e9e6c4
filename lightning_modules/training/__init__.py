"""This package holds the training command, with its run folders, its cluster support, and safe stopping."""
