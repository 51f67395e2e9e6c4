# python train.py fit --config configs/vae.yaml --data.source photos/ --trainer.default_root_dir runs/vae
model:
  class_path: lightning_modules.vae.VAE
  init_args:
    latent_size: 20
    kl_weight: 1.0
    learning_rate: 2.0e-3
data:
  class_path: datamodules.images.ImageDataModule
  init_args:
    batch_size: 64
trainer:
  max_epochs: 15
  log_every_n_steps: 16
  gradient_clip_val: 100.0
