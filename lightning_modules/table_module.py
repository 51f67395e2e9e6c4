"""What the table models share: columns that come from the data."""

from typing import Any

from datamodules.features import TableDataModule
from datamodules.tabular.coding import Coding
from lightning_modules.checkpoints import CompleteModule


class TableModule(CompleteModule):
    data_class = TableDataModule
    coding: Coding

    def make_networks(self) -> None:
        """For `coding` and `classes`."""
        raise NotImplementedError

    def build(self, data: TableDataModule) -> None:
        assert data.coding is not None
        self.rebuild(data.coding.describe())

    def describe(self) -> dict[str, Any]:
        return self.coding.describe()

    def rebuild(self, description: dict[str, Any]) -> None:
        self.coding = Coding.described(description)
        self.make_networks()

    def prepare(self, data: TableDataModule) -> None:
        super().prepare(data)
        data.coding = self.coding
