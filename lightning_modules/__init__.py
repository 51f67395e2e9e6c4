"""What is trained, its checkpoints, and the training command."""
