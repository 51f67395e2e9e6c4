# The same recipe with four classes, which the paper does not try.
model:
  class_path: lightning_modules.text_classifier.TextClassifier
  init_args:
    pretrained: distilbert/distilbert-base-uncased
    learning_rate: 5.0e-5
data:
  class_path: datamodules.text.TextDataModule
  init_args:
    source: fancyzhx/ag_news
    batch_size: 12
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
  log_every_n_steps: 10
  default_root_dir: runs/ag_news_classifier
