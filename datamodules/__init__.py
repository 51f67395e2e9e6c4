"""Users' tables, folders and named data sets, read into rows and batches."""
