# python train.py fit --config configs/text_classifier.yaml --data.source reviews.csv --trainer.default_root_dir runs/clf
model:
  class_path: lightning_modules.text_classifier.TextClassifier
  init_args:
    pretrained: distilbert/distilbert-base-uncased
    learning_rate: 5.0e-5
data:
  class_path: datamodules.text.TextDataModule
  init_args:
    batch_size: 16
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
  log_every_n_steps: 10
