"""Vision models in the format of Hugging Face's transformers."""

import contextlib
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cucim.pathology._batches.tensors import torch

from .recipes import Recipe
from .resizing import resized
from .spec import BY_PROCESSOR, ModelSpec
from .weights import (
    CONFIGURATION,
    check_fit,
    download,
    download_weights,
    read_configuration,
    read_weights,
    weights_at,
)

_NO_PROCESSOR = "it comes with no image processor"
_MOST_MEAN_ERROR = 0.5  # in grey levels: the processor rounds, and we do not
# A checkpoint may have a head of its own, and many lack the pooler, which is not used.
_UNUSED = "pooler.", "mask_token"
_TOWERS = "embeddings.", "encoder.", "layers.", "layer."


def transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise RuntimeError("it needs transformers: install the extra `embed`") from None
    return transformers


def is_from_transformers(network: Any) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return bool(library and isinstance(network, library.PreTrainedModel))


def build(source: str, trusts_code: bool, weights: Path | None = None) -> Any:
    """From a folder, or a repository's name."""
    name, options = _place(source, trusts_code)
    with _quietly():
        try:
            configuration = transformers().AutoConfig.from_pretrained(name, **options)
        except ValueError as error:
            if "trust_remote_code" not in str(error):
                raise
            raise ValueError(
                "it needs code of its own; if you trust it, give --trust-code"
            ) from None
        if not trusts_code and "AutoModel" in getattr(configuration, "auto_map", ()):
            raise ValueError("it has code of its own; if you trust it, give --trust-code")
        if weights:
            return _with_weights(configuration, weights)
        return _loaded(transformers().AutoModel, name, config=configuration, **options)


def build_recipe(recipe: Recipe, weights: Path | None) -> Any:
    """What a copy of its repository says of its shape counts."""
    if weights:
        described = (weights if weights.is_dir() else weights.parent) / CONFIGURATION
    else:
        described = download(recipe.repository, CONFIGURATION)
    stated = read_configuration(described) if described.is_file() else {}
    arguments = {key: it for key, it in stated.items() if key not in ("model_type", "auto_map")}
    given = {**recipe.arguments, **(arguments if "hidden_size" in stated else {})}
    with _quietly():
        configuration = transformers().AutoConfig.for_model(recipe.architecture, **given)
        return _with_weights(configuration, weights or download_weights(recipe.repository))


def _with_weights(configuration: Any, weights: Path) -> Any:
    kind = transformers().MODEL_MAPPING[type(configuration)]
    state = read_weights(weights_at(weights))
    return _loaded(
        kind[0] if isinstance(kind, tuple) else kind, None, config=configuration, state_dict=state
    )


def _loaded(kind: Any, name: str | None, **options: Any) -> Any:
    model, report = kind.from_pretrained(
        name,
        dtype=torch.float32,
        weights_only=True,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # so that the report names them
        **options,
    )
    is_pooler_used = usual_pool(model) == "output"
    unused = _UNUSED[is_pooler_used:]
    missing = [it for it in report["missing_keys"] if not any(part in it for part in unused)]
    own = (it.removeprefix(f"{model.base_model_prefix}.") for it in report["unexpected_keys"])
    surplus = [it for it in own if it.startswith(_TOWERS) and _UNUSED[1] not in it]
    misshapen = [it if isinstance(it, str) else it[0] for it in report["mismatched_keys"]]
    check_fit(missing, surplus, misshapen)
    for key, parameter in model.named_parameters():
        if key in report["missing_keys"]:  # left random, it would change the fingerprint
            parameter.data.zero_()
    return model


def _place(source: str, trusts_code: bool) -> tuple[str, dict[str, Any]]:
    name, _, revision = (source, "", "") if Path(source).is_dir() else source.partition("@")
    return name, {"revision": revision or "main", "trust_remote_code": trusts_code}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """We judge the report on the weights ourselves."""
    logging = transformers().utils.logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def usual_pool(model: Any) -> str:
    """The class token where there is one that was trained for it, and else the pooled output."""
    has_class_token = any(it.endswith("cls_token") for it, _ in model.named_parameters())
    is_pooled = hasattr(model, "get_image_features") or getattr(
        model.config, "use_mean_pooling", False
    )
    return "class" if has_class_token and not is_pooled else "output"


def processor_of(source: str, trusts_code: bool) -> Any:
    """None if there is none."""
    name, options = _place(source, trusts_code)
    with _quietly(), contextlib.suppress(OSError):
        return transformers().AutoImageProcessor.from_pretrained(name, **options)
    return None


def spec_of(model: Any, processor: Any) -> ModelSpec:
    """Our own steps, if on a trial picture they give what the processor does."""
    spec = ModelSpec(pool=usual_pool(model))
    if processor is None:
        side = getattr(model.config, "image_size", None)
        spec = replace(spec, doubt=_NO_PROCESSOR)
        return (
            replace(spec, size=side).resized(side) if isinstance(side, int) and side < 500 else spec
        )
    stated = _stated_steps(spec, processor)
    trial = np.kron(np.random.default_rng(0).integers(40, 215, (15, 15, 3)), np.ones((16, 16, 1)))
    expected = processed(processor, trial[None].astype(np.uint8))
    mean, std = (torch.tensor(it)[:, None, None] for it in (stated.mean, stated.std))
    ours = resized(torch.tensor(trial, dtype=torch.float32).permute(2, 0, 1)[None], stated)
    if (
        ours.shape == expected.shape
        and ((expected * std + mean) * 255 - ours).abs().mean() < _MOST_MEAN_ERROR
    ):
        return stated
    return replace(spec, size=expected.shape[-1], interpolation=BY_PROCESSOR)


def processed(processor: Any, patches: Any) -> torch.Tensor:
    """From 8-bit RGB with the channels last."""
    pictures = [Image.fromarray(it) for it in patches]
    pixels: torch.Tensor = processor(images=pictures, return_tensors="pt")["pixel_values"]
    return pixels


def _stated_steps(spec: ModelSpec, processor: Any) -> ModelSpec:
    def side_of(name: str, switch: str) -> int | None:
        size = getattr(processor, name, None) if getattr(processor, switch, False) else None
        return size and (size.get("shortest_edge") or size.get("height"))

    resize, crop = side_of("size", "do_resize"), side_of("crop_size", "do_center_crop")
    if resize and resize < 384 and (share := getattr(processor, "crop_pct", None)):
        resize, crop = math.floor(resize / share), resize
    mean, std = (0.0,) * 3, (1.0,) * 3
    if getattr(processor, "do_normalize", False):
        stated = processor.image_mean, processor.image_std
        mean, std = (tuple(np.broadcast_to(it, 3).astype(float).tolist()) for it in stated)
    start = (resize - crop) // 2 if resize and crop else 0
    filter_name = Image.Resampling(int(getattr(processor, "resample", 2))).name.lower()
    return replace(
        spec,
        size=crop or resize or spec.size,
        resize=resize,
        crop=(start, start + crop) if crop and start > 0 else None,
        interpolation=filter_name,
        mean=mean,
        std=std,
    )
