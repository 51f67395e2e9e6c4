# Our default on the genres. python explain.py text --config configs/paper/explain_genre_default.yaml --input synopses.csv
classifier: runs/genre_classifier/checkpoints/best.ckpt
only: correct
output: out/genre_default
