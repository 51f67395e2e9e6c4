"""Reading images and their labels."""
