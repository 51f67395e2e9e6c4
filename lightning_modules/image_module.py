"""The base class of the image models, and functions that log pictures to TensorBoard."""

from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.loggers import TensorBoardLogger
from torch.nn.functional import interpolate
from torchvision.utils import make_grid

from datamodules.images import ImageDataModule
from datamodules.messages import require
from datamodules.vision.decoding import MAX_SIDE, Shape
from lightning_modules.checkpoints import SelfContainedModule


class ImageModule(SelfContainedModule):
    """The base class of models whose networks are built for the shape of the training images."""

    data_class = ImageDataModule
    max_side: ClassVar[int] = MAX_SIDE
    shape: Shape

    def make_networks(self) -> None:
        """Make the networks that fit `self.shape` and `self.classes`."""
        raise NotImplementedError

    def build(self, data: ImageDataModule) -> None:
        assert data.shape is not None
        require(
            max(data.shape[1:]) <= self.max_side,
            f"A {self.kind} takes images of at most {self.max_side} pixels a side. Choose a smaller --data.size.",
        )
        self.rebuild({"shape": data.shape})

    def describe(self) -> dict[str, Any]:
        return {"shape": list(self.shape)}

    def rebuild(self, description: dict[str, Any]) -> None:
        self.shape = Shape(*description["shape"])
        self.make_networks()

    def prepare_for_restored_model(self, data: ImageDataModule) -> None:
        super().prepare_for_restored_model(data)
        data.shape = self.shape

    def fixed_noise(self, *size: int) -> torch.Tensor:
        """Return the same Gaussian noise in every epoch, so that the epochs' pictures and metrics can be compared."""
        return torch.randn(size, generator=torch.Generator().manual_seed(0)).to(self.device).to(self.dtype)


def log_picture(module: LightningModule, tag: str, picture: torch.Tensor) -> None:
    """Log a picture to TensorBoard, except during the sanity check."""
    if not module.trainer.sanity_checking:
        for logger in module.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(tag, picture, module.global_step)


def log_grid(module: LightningModule, tag: str, images: torch.Tensor, columns: int) -> None:
    """Log a batch of images to TensorBoard as one grid. Small images are enlarged."""
    enlarged = interpolate(images.float(), scale_factor=max(1, 56 // max(images.shape[2:])))
    log_picture(module, tag, make_grid(enlarged, columns, pad_value=0.5))
