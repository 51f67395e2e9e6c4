"""What the image models share: a shape that comes from the data, and pictures in TensorBoard."""

from typing import Any

import torch
from pytorch_lightning.loggers import TensorBoardLogger
from torch.nn.functional import interpolate
from torchvision.utils import make_grid

from datamodules.images import ImageDataModule
from datamodules.pictures import Shape
from lightning_modules.checkpoints import CompleteModule


class ImageModule(CompleteModule):
    data_class = ImageDataModule
    shape: Shape

    def make_networks(self) -> None:
        """For `shape` and `classes`."""
        raise NotImplementedError

    def build(self, data: ImageDataModule) -> None:
        self.rebuild({"shape": data.shape})

    def describe(self) -> dict[str, Any]:
        return {"shape": list(self.shape)}

    def rebuild(self, description: dict[str, Any]) -> None:
        self.shape = Shape(*description["shape"])
        self.make_networks()

    def prepare(self, data: ImageDataModule) -> None:
        super().prepare(data)
        data.shape = self.shape

    def fixed_draws(self, *size: int) -> torch.Tensor:
        """The same normal draws in every epoch, so that its pictures and figures can be compared."""
        return torch.randn(size, generator=torch.Generator().manual_seed(0)).to(self.device)

    def log_picture(self, tag: str, picture: torch.Tensor) -> None:
        if not self.trainer.sanity_checking:
            for logger in self.loggers:
                if isinstance(logger, TensorBoardLogger):
                    logger.experiment.add_image(tag, picture, self.global_step)

    def log_grid(self, tag: str, images: torch.Tensor, columns: int) -> None:
        enlarged = interpolate(images.float(), scale_factor=max(1, 56 // max(self.shape[1:])))
        self.log_picture(tag, make_grid(enlarged, columns, pad_value=0.5))
