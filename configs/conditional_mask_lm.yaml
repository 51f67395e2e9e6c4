# python train.py fit --config configs/conditional_mask_lm.yaml --data.source reviews.csv --trainer.default_root_dir runs/mlm
model:
  class_path: lightning_modules.conditional_mask_lm.ConditionalMaskLM
  init_args:
    pretrained: distilbert/distilbert-base-uncased
    learning_rate: 1.0e-4
data:
  class_path: datamodules.text.TextDataModule
  init_args:
    batch_size: 16
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
  log_every_n_steps: 10
  num_sanity_val_steps: -1  # The whole split, which gives the pretrained model's perplexity.
