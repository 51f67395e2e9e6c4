"""CVC for a table's rows: find guides in the target class, and take the fewest of their values that flip the row."""
