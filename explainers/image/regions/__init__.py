"""Counterfactuals of photographs: as few regions as needed are copied from a training image aligned to the query."""
