"""Explanations, shown to people."""
