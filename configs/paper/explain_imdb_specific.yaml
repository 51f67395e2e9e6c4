# Table 1, TIGTEC-specific. python explain.py text --config configs/paper/explain_imdb_specific.yaml --input reviews.csv
preset: specific
classifier: runs/imdb_classifier/checkpoints/best.ckpt
mask_model: runs/imdb_mask_lm/checkpoints/best.ckpt
output: out/imdb_specific
