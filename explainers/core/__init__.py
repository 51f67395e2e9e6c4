"""What all explainers use: records, classifiers and batching."""
