"""Arrow's columns as NumPy arrays."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow


def to_numpy(column: pyarrow.ChunkedArray, name: str) -> np.ndarray:
    """Nested lists become axes, and the numbers keep their type."""
    import pyarrow

    values, shape = column.combine_chunks(), [len(column)]
    while True:
        values = getattr(values, "storage", values)  # of the `datasets` package's own array types
        if values.null_count:
            raise ValueError(f"its column {name} has missing values")
        if not isinstance(values, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
            break
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) > 1:
            raise ValueError(f"the rows of its column {name} differ in shape")
        shape.append(lengths[0] if lengths else 0)
        values = values.flatten()
    if not pyarrow.types.is_primitive(values.type):
        raise ValueError(f"its column {name} holds {values.type}, and no numbers")
    return values.to_numpy(zero_copy_only=False).reshape(shape)
