"""Reading tables of features: their columns' kinds, and their cells as numbers."""
