# python train.py fit --config configs/gan.yaml --data.source photos/ --trainer.default_root_dir runs/gan
model:
  class_path: lightning_modules.gan.GAN
  init_args:
    latent_size: 100
    learning_rate: 4.0e-4
data:
  class_path: datamodules.images.ImageDataModule
  init_args:
    batch_size: 64
    min_epoch_size: 16384
trainer:
  max_epochs: 5
  log_every_n_steps: 16
