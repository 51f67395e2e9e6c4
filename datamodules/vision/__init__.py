"""This package reads images and their labels."""
