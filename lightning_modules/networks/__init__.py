"""This package holds the networks, as plain torch modules. Images have the shape (N, C, H, W) and lie in [0, 1]."""
