"""CVC, and the baselines PIECE and nearest unlike neighbour."""
