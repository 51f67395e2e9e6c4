# The study of sections 4.4 and 7.2. python explain.py tune --config configs/paper/tune_imdb.yaml --input reviews.csv
classifier: runs/imdb_classifier/checkpoints/best.ckpt
mask_model: runs/imdb_mask_lm/checkpoints/best.ckpt
trials: 100
limit: 20
count: 3
output: out/imdb_study
