"""Counterfactuals of images: by regions, by CVC, and by the baselines PIECE and nearest unlike neighbour."""
