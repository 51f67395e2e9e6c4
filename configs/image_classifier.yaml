# python train.py fit --config configs/image_classifier.yaml --data.source photos/ --trainer.default_root_dir runs/image_classifier
model:
  class_path: lightning_modules.image_classifier.ImageClassifier
  init_args:
    architecture: cnn
    learning_rate: 3.0e-3
data:
  class_path: datamodules.images.ImageDataModule
  init_args:
    batch_size: 64
trainer:
  max_epochs: 10
  log_every_n_steps: 16
