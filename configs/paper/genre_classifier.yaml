# The TIGTEC paper's genre classifier. Give a table of comedy and horror synopses with --data.source.
model:
  class_path: lightning_modules.text_classifier.TextClassifier
  init_args:
    pretrained: distilbert/distilbert-base-uncased
    learning_rate: 5.0e-5
data:
  class_path: datamodules.text.TextDataModule
  init_args:
    batch_size: 12
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
  log_every_n_steps: 10
  default_root_dir: runs/genre_classifier
