"""TIGTEC: token importance guided text counterfactuals."""
