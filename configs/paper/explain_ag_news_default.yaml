# Our default with four classes. python explain.py text --config configs/paper/explain_ag_news_default.yaml
classifier: runs/ag_news_classifier/checkpoints/best.ckpt
input: fancyzhx/ag_news
limit: 100
output: out/ag_news_default
