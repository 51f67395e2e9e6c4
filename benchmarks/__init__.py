"""Scripts that measure the figures in docs/. Run them as modules from the checkout."""
