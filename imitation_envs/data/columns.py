"""How observations lie in a table."""

import numpy as np
from gymnasium import Space, spaces

from imitation_envs.spaces.nested import join, leaves, split
from imitation_envs.spaces.types import Batch, Index
from imitation_envs.storage.table import Columns, Layout, Table


class ObservationColumns:
    """A column for each array of a space, with MultiBinary 8 bits a byte."""

    def __init__(self, space: Space, prefix: str = "observation", default: float | None = None) -> None:
        self.space = space
        self.leaves = {f"{prefix}_{index}": leaf for index, leaf in enumerate(leaves(space))}
        self.layouts = {}
        for name, leaf in self.leaves.items():
            if isinstance(leaf, spaces.MultiBinary):
                self.layouts[name] = Layout(((spaces.flatdim(leaf) + 7) // 8,), np.uint8, default)
            else:
                self.layouts[name] = Layout(leaf.shape, leaf.dtype, default)

    def pack(self, observations: Batch) -> Columns:
        """A batch as its columns."""
        columns = {}
        for (name, leaf), part in zip(self.leaves.items(), split(self.space, observations)):
            if isinstance(leaf, spaces.MultiBinary):
                part = np.packbits(part.reshape(-1, spaces.flatdim(leaf)), axis=1)
            columns[name] = part
        return columns

    def unpack(self, table: Table | Columns, rows: Index) -> Batch:
        """Some rows of the columns as a batch."""
        parts = []
        for name, leaf in self.leaves.items():
            part = table.read(name, rows) if isinstance(table, Table) else table[name][rows]
            if isinstance(leaf, spaces.MultiBinary):
                bits = np.unpackbits(part, axis=-1, count=spaces.flatdim(leaf))
                part = bits.view(np.int8).reshape(*part.shape[:-1], *leaf.shape)
            parts.append(part)
        return join(self.space, parts)
