"""The image models' networks, as plain torch modules. Images are (N, C, H, W) in [0, 1]."""
