# Our default beside Table 1. python explain.py text --config configs/paper/explain_imdb_default.yaml --input reviews.csv
classifier: runs/imdb_classifier/checkpoints/best.ckpt
output: out/imdb_default
