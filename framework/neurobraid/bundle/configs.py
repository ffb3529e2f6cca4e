"""The files of a trained bundle that MONAI parses. No class, column or file name goes into them."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from neurobraid.bundle.manifest import MANIFEST, Bundle, Manifest
from neurobraid.contracts import Kind
from neurobraid.data.dataset import view_of
from neurobraid.data.views import CONFOUNDS, PRESERVED

SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
SOLE_INPUT = "image"
"""MONAI's checks call a network's one input so, whatever it holds."""
SITE = "site"


def scoring(job: str) -> dict[str, Any]:
    """The config that runs a target of ``neurobraid.workflows``. It is the same for every bundle."""
    target = f"neurobraid.workflows.{job}"
    keys = ("cohort", "output_dir", "dataset_dir", "device", "workers", "cache_dir", "bundle_root")
    return {
        **dict.fromkeys(keys),
        "exclude": [],
        "network_def": {"_target_": "neurobraid.workflows.network", "bundle_root": "@bundle_root"},
        "dataset": "@cohort",
        "inferer": "@network_def",
        "evaluator": {"_target_": target, "_mode_": "callable"},
        "run": [{"_target_": target}],
    }


def input_sizes(bundle: Bundle) -> dict[str, tuple[Kind, tuple[int, ...]]]:
    """What the predictor's ``forward`` takes for one visit, by name."""
    manifest, scored = bundle.manifest, bundle.scored_on
    built = {key for name in scored for key, form in bundle.views[name].forms.items() if form.build}
    sizes = {
        key: (shape.kind, shape.size)
        for key, shape in manifest.shapes.items()
        if view_of(key) in scored and (key in scored or key in built)
    }
    for name in (name for name in (CONFOUNDS, PRESERVED) if name in bundle.views):
        sizes[name] = Kind.VECTOR, (len(manifest.ranges[name].low),)
    if manifest.adjustment.sites and not manifest.adapted_on:
        sizes[SITE] = Kind.VECTOR, (1,)
    return sizes


def metadata(manifest: Manifest, bundle: Bundle) -> dict[str, Any]:
    """``configs/metadata.json``."""
    sizes = input_sizes(bundle)
    if len(bundle.scored_on) == 1:
        sizes = {SOLE_INPUT if key in bundle.scored_on else key: size for key, size in sizes.items()}
    inputs = {name: _tensor(kind, size, "float32", []) for name, (kind, size) in sizes.items()}
    if manifest.classes:
        output = _tensor("probabilities", [len(manifest.classes)], "float64", [0, 1])
    else:
        output = _tensor("value", [1], "float64", [])
    return {
        "schema": SCHEMA,
        "version": "1.0.0",
        "format_version": manifest.format_version,
        "changelog": {"1.0.0": "Trained with neurobraid."},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {need.distribution: need.release for need in manifest.requires},
        "supported_apps": {},
        "name": "A model trained with neurobraid",
        "task": f"{manifest.task.capitalize()} of one visit",
        "description": "Scores the visits of a cohort table. See docs/README.md.",
        "authors": "Not stated",
        "copyright": "See LICENSE",
        "intended_use": "Research only. Not for clinical use.",
        "network_data_format": {"inputs": inputs, "outputs": {"pred": output}},
    }


def _tensor(kind: str, size: Sequence[int], dtype: str, value_range: list[int]) -> dict[str, Any]:
    """The specification puts channels first, and calls anything on a regular grid an image."""
    channels, *spatial = (1, *size) if kind == Kind.MATRIX else size
    flat_type = "probabilities" if kind == "probabilities" else "tuples"
    return {
        "type": "image" if spatial else flat_type,
        "format": kind,
        "modality": "n/a",
        "num_channels": channels,
        "spatial_shape": spatial,
        "dtype": dtype,
        "value_range": value_range,
        "is_patch_data": False,
        "channel_def": {str(number): f"See {MANIFEST.as_posix()}" for number in range(channels)},
    }
