"""This package reads users' tables, folders and named data sets into rows and batches."""
