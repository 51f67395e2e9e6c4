"""The base class of the table models."""

from typing import Any

from datamodules.features import TableDataModule
from datamodules.tabular.coding import Coding
from lightning_modules.checkpoints import SelfContainedModule


class TableModule(SelfContainedModule):
    """The base class of models whose networks are built for the columns of the training table."""

    data_class = TableDataModule
    coding: Coding

    def make_networks(self) -> None:
        """Make the networks that fit `self.coding` and `self.classes`."""
        raise NotImplementedError

    def build(self, data: TableDataModule) -> None:
        assert data.coding is not None
        self.rebuild(data.coding.describe())

    def describe(self) -> dict[str, Any]:
        return self.coding.describe()

    def rebuild(self, description: dict[str, Any]) -> None:
        self.coding = Coding.from_description(description)
        self.make_networks()

    def prepare_for_restored_model(self, data: TableDataModule) -> None:
        super().prepare_for_restored_model(data)
        data.coding = self.coding
