"""The search for one row: finding guides, choosing among their values, and shrinking the changes."""
