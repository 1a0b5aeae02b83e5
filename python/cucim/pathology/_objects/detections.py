"""Objects as the GeoJSON features that QuPath imports."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from .geometry import outlines_of, to_geojson

_CLASS_COLUMNS = "class", "classification"


def features_of(batch: pa.Table, origin: tuple[int, int]) -> pa.Buffer:
    """Each begins with a comma. Numbers become measurements, and any other column metadata."""
    columns = {name: batch[name].combine_chunks() for name in batch.column_names[:-1]}
    named = next((it for it in columns if it.lower() in _CLASS_COLUMNS), None)
    parts = [',\n{"type":"Feature","geometry":', to_geojson(outlines_of(batch), origin)]
    parts += [',"properties":{"objectType":"detection"']
    if named:
        parts += [_joined(',"classification":{"name":', _quoted(columns.pop(named)), "}")]
    parts += [',"measurements":{"label":', columns.pop("label").cast(pa.string())]
    others = []
    for name, values in columns.items():
        key, kind = f",{json.dumps(name)}:", values.type
        if pa.types.is_boolean(kind):
            parts.append(_joined(key, values.cast(pa.int8()).cast(pa.string())))
        elif pa.types.is_integer(kind) or pa.types.is_floating(kind):  # JSON has no NaN
            finite = pc.if_else(pc.is_finite(values), values, None)
            parts.append(_joined(key, finite.cast(pa.string())))
        else:
            others.append(_joined(key, _quoted(values)))
    if others:
        parts += ['},"metadata":{', pc.utf8_slice_codeunits(_joined(*others), 1)]
    features = pc.binary_join_element_wise(*parts, "}}}", "")
    whole = pa.ListArray.from_arrays([0, len(features)], features)
    return pc.binary_join(whole, "")[0].as_buffer()


def _joined(*parts: pa.Array | str) -> pa.Array:
    """Empty where any part is missing."""
    return pc.binary_join_element_wise(*parts, "").fill_null("")


def _quoted(values: pa.Array) -> pa.Array:
    coded = values.dictionary_encode()
    texts = (json.dumps(str(it)) for it in coded.dictionary.to_pylist())
    return pa.array(texts, pa.string()).take(coded.indices)
