"""Objects as the GeoJSON features that QuPath imports."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from .geometry import NUCLEUS_GEOMETRY, from_shapely, outlines_of, to_geojson

_CLASS_COLUMNS = "class", "classification"


def features_of(batch: pa.Table, origin: tuple[int, int], kind: str = "detection") -> pa.Buffer:
    """Each begins with a comma. Numbers become measurements, and any other column metadata."""
    columns = {name: batch[name].combine_chunks() for name in batch.column_names[:-1]}
    named = next((it for it in columns if it.lower() in _CLASS_COLUMNS), None)
    parts = [',\n{"type":"Feature","geometry":', to_geojson(outlines_of(batch), origin)]
    if (nuclei := columns.pop(NUCLEUS_GEOMETRY, None)) is not None:
        parts.append(_joined(',"nucleusGeometry":', _from_wkb(nuclei, origin)))
    parts += [f',"properties":{{"objectType":"{kind if nuclei is None else "cell"}"']
    if named:
        parts += [_joined(',"classification":{"name":', _quoted(columns.pop(named)), "}")]
    parts += [',"measurements":{"label":', columns.pop("label").cast(pa.string())]
    others = []
    for name, values in columns.items():
        key, typed = f",{json.dumps(name)}:", values.type
        if pa.types.is_boolean(typed):
            parts.append(_joined(key, values.cast(pa.int8()).cast(pa.string())))
        elif pa.types.is_integer(typed) or pa.types.is_floating(typed):  # JSON has no NaN
            finite = pc.if_else(pc.is_finite(values), values, None)
            parts.append(_joined(key, finite.cast(pa.string())))
        else:
            others.append(_joined(key, _quoted(values)))
    if others:
        parts += ['},"metadata":{', pc.utf8_slice_codeunits(_joined(*others), 1)]
    features = pc.binary_join_element_wise(*parts, "}}}", "")
    whole = pa.ListArray.from_arrays([0, len(features)], features)
    return pc.binary_join(whole, "")[0].as_buffer()


def _from_wkb(shapes: pa.Array, origin: tuple[int, int]) -> pa.Array:
    is_there = shapes.is_valid().to_numpy(zero_copy_only=False)
    outlines = from_shapely(shapely.from_wkb(shapes.drop_null().to_numpy(zero_copy_only=False)))
    return to_geojson(outlines, origin).take(pa.array(is_there.cumsum() - 1, mask=~is_there))


def _joined(*parts: pa.Array | str) -> pa.Array:
    """Empty where any part is missing."""
    return pc.binary_join_element_wise(*parts, "").fill_null("")


def _quoted(values: pa.Array) -> pa.Array:
    coded = values.dictionary_encode()
    texts = (json.dumps(str(it)) for it in coded.dictionary.to_pylist())
    return pa.array(texts, pa.string()).take(coded.indices)
