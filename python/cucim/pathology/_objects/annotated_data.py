"""A table of objects as AnnData, for scanpy and squidpy."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cucim._files import atomic_path

_FORMAT_VERSION = 1
_LAYERS = "std", "min", "max", "median", "ring_mean", "nucleus_mean"


def write_h5ad(
    path: Path, table: pa.Table, channels: Sequence[str], pixel_size: tuple[float, float] | None
) -> None:
    """`X` has the channels' means, and `layers` their other measures. The rest goes to `obs`."""
    try:
        import anndata
        import pandas
    except ImportError as error:
        raise ImportError(f".h5ad needs {error.name}: install the extra `anndata`") from None

    frame = table.drop_columns(
        [it.name for it in table.schema if it.type == pa.binary()]
    ).to_pandas()
    matrices = {}
    for measure in ("mean", *_LAYERS):
        titles = [f"{channel}_{measure}" for channel in channels]
        if titles and set(titles) <= set(frame):
            matrices[measure] = frame[titles].to_numpy(np.float32)
            frame = frame.drop(columns=titles)
    frame.index = pandas.Index(frame["label"].astype(str).to_list(), dtype=object)
    # HDF5 takes a slash for a folder.
    frame.columns = [it.replace("/", "_") for it in frame.columns]
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = pandas.Categorical(frame[name].astype(object))
    names = list(channels) if matrices else []
    data = anndata.AnnData(
        matrices.pop("mean", None),
        frame,
        pandas.DataFrame(index=pandas.Index(names, dtype=object)),
        uns={"anycim": {"version": _FORMAT_VERSION, "mpp": list(pixel_size or ())}},
        obsm={"spatial": frame[["x", "y"]].to_numpy()},
        layers=matrices,
    )
    with atomic_path(path) as draft:
        data.write_h5ad(draft)
