# Table 1, genres. python explain.py text --config configs/paper/explain_genre_specific.yaml --input synopses.csv
preset: specific
classifier: runs/genre_classifier/checkpoints/best.ckpt
mask_model: runs/genre_mask_lm/checkpoints/best.ckpt
only: correct
margin: 0.05
alpha: 0.15
output: out/genre_specific
