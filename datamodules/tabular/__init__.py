"""Reading tables of features: inferring each column's kind, and encoding the cells as numbers."""
