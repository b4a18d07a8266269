"""Samples as Lightning's data module."""

from typing import Any

from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from nfs_torch.checks import require_counts
from nfs_torch.features.samples import Samples, Windows


class SamplesDataModule(LightningDataModule):
    """Batches of training, validation and test samples. Windows are copied a batch at a time."""

    def __init__(self, train: Samples, validation: Samples, test: Samples, batch_size: int) -> None:
        super().__init__()
        require_counts(batch_size=batch_size)
        self.train, self.validation, self.test = train, validation, test
        self.batch_size = batch_size

    def train_dataloader(self) -> DataLoader:
        """The training samples, in a new order each epoch."""
        return self._loader(self.train, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        """The validation samples."""
        return self._loader(self.validation)

    def test_dataloader(self) -> DataLoader:
        """The test samples."""
        return self._loader(self.test)

    def _loader(self, samples: Samples, shuffle: bool = False) -> DataLoader:
        def batch(rows: list[int]) -> tuple[Tensor, Tensor]:
            x, y = samples.take(rows)
            return x.dense() if isinstance(x, Windows) else x, y

        rows: Any = range(samples.rows)
        return DataLoader(rows, self.batch_size, shuffle, collate_fn=batch)
