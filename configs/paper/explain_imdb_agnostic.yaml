# Table 1, TIGTEC-agnostic. python explain.py text --config configs/paper/explain_imdb_agnostic.yaml --input reviews.csv
preset: agnostic
classifier: runs/imdb_classifier/checkpoints/best.ckpt
output: out/imdb_agnostic
