# The fine-tuned mask LM of the specific preset.
model:
  class_path: lightning_modules.mask_lm.MaskLM
  init_args:
    pretrained: distilbert/distilbert-base-uncased
    learning_rate: 5.0e-5
data:
  class_path: datamodules.text.UnlabelledTextDataModule
  init_args:
    source: stanfordnlp/imdb
    max_words: 100
    batch_size: 16
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
  log_every_n_steps: 10
  num_sanity_val_steps: -1  # The whole split, which gives the pretrained model's perplexity.
  default_root_dir: runs/imdb_mask_lm
