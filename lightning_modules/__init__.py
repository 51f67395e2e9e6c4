"""This package holds the models that are trained, their checkpoints, and the training command."""
