"""Writes the model fitted on everyone as a complete MONAI bundle. It holds no subject id, path or patient's row."""

import io
import json
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from neurobraid.bundle.loading import FILES, MANIFEST, WEIGHTS, Manifest, Predictor, Requirement, renamed
from neurobraid.contracts import Connectome, Kind, Modality, Model, Plugin
from neurobraid.data.cache import file_digest, setting_files
from neurobraid.data.views import View
from neurobraid.host import installed
from neurobraid.shipped import shipped_bundles

INFERENCE = {
    "cohort": None,
    "output_dir": None,
    "exclude": [],
    "device": None,
    "workers": None,
    "cache_dir": None,
    "network_def": {"_target_": "neurobraid.workflows.network"},
    "run": [{"_target_": "neurobraid.workflows.infer"}],
}


def requirements(model: str, views: Iterable[View]) -> list[Requirement]:
    needed: dict[tuple[type[Plugin], str | None], None] = {(Model, model): None}
    for view in views:
        needed |= {(Modality, view.modality_name): None, (Connectome, view.connectome_name): None}
    offers = [installed().offer(contract, name) for contract, name in needed if name]
    return [
        Requirement(
            kind=offer.kind,
            name=offer.name,
            distribution=offer.distribution,
            release=offer.release,
            version=offer.plugin.version,
        )
        for offer in offers
    ]


def portable(view: View, folder: Path) -> dict[str, Any]:
    """The view's settings. A file that one of them names is copied into the bundle, and named by its place there."""
    copies = {}
    for text, file in setting_files(view).items():
        copies[text] = FILES / (file_digest(file)[:12] + "".join(file.suffixes[-2 if file.suffix == ".gz" else -1 :]))
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / copies[text])
    return renamed(view.describe(), {text: copy.as_posix() for text, copy in copies.items()})


def without_paths(model: Model) -> dict[str, Any]:
    """The model's settings. Files such as starting weights have done their work once it is trained."""
    return model.model_dump(mode="json", exclude={key for key, value in model if isinstance(value, Path)})


def write_bundle(folder: Path, source: Path, predictor: Predictor, manifest: Manifest, verdict: str) -> None:
    """``source`` is the untrained bundle that the study ran from."""
    for part in ("configs", "models", "docs"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    weights = io.BytesIO()  # Writing through torch would hide a full disk inside a RuntimeError.
    torch.save({name: tensor.cpu().clone() for name, tensor in predictor.state_dict().items()}, weights)
    (folder / WEIGHTS).write_bytes(weights.getbuffer())
    manifest = manifest.model_copy(update={"weights_digest": file_digest(folder / WEIGHTS)})
    source = source if (source / "LICENSE").is_file() else next(iter(shipped_bundles().values()))
    for name in ("LICENSE", "configs/logging.conf"):
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
    texts = {
        MANIFEST: manifest.model_dump_json(indent=1),
        Path("configs/inference.json"): json.dumps(INFERENCE, indent=2),
        Path("configs/metadata.json"): json.dumps(_metadata(manifest), indent=2),
        Path("docs/README.md"): _card(manifest, verdict),
    }
    for path, text in texts.items():
        (folder / path).write_text(text + "\n", encoding="utf-8")


def _metadata(manifest: Manifest) -> dict[str, Any]:
    def tensor(kind: str, size: Sequence[int], value_range: list[int]) -> dict[str, Any]:
        """The specification puts channels first, and calls anything on a regular grid an image."""
        channels, *spatial = (1, *size) if kind == Kind.MATRIX else size
        return {
            "type": "image" if spatial else "tuples" if kind == Kind.VECTOR else kind,
            "format": kind,
            "modality": "n/a",
            "num_channels": channels,
            "spatial_shape": spatial,
            "dtype": "float64" if kind == "probabilities" else "float32",
            "value_range": value_range,
            "is_patch_data": False,
            "channel_def": {str(number): f"See {MANIFEST.as_posix()}" for number in range(channels)},
        }

    shapes = [manifest.shapes[name] for name in manifest.views]
    return {
        "version": "1.0.0",
        "format_version": manifest.format_version,
        "changelog": {"1.0.0": "Trained with neurobraid."},
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {need.distribution: need.release for need in manifest.requires},
        "name": "A classifier trained with neurobraid",
        "task": "Classification of one visit",
        "description": "Scores the visits of a cohort table. See docs/README.md.",
        "authors": "Not stated",
        "copyright": "See LICENSE",
        "intended_use": "Research only. Not for clinical use.",
        "network_data_format": {
            "inputs": {f"view_{number}": tensor(shape.kind, shape.size, []) for number, shape in enumerate(shapes)},
            "outputs": {"pred": tensor("probabilities", [len(manifest.classes)], [0, 1])},
        },
    }


def _plain(text: object) -> str:
    """Markdown that shows the text as it is."""
    return re.sub(r"([\\`*_\[\]<>$|&#])", r"\\\1", " ".join(str(text).split()))


def _card(manifest: Manifest, verdict: str) -> str:
    def view_row(name: str, spec: Mapping[str, Any]) -> str:
        builder = f", {spec['connectome']['name']}" if spec["connectome"] else ""
        size = " x ".join(map(str, manifest.shapes[name].size))
        return (
            f"| {_plain(name)} | {_plain(spec['modality'] + builder)} | {_plain(', '.join(spec['columns']))} | {size} |"
        )

    views = "\n".join(view_row(name, spec) for name, spec in manifest.views.items())
    needs = ", ".join(sorted({f"{need.distribution} {need.release}" for need in manifest.requires}))
    return f"""# Model card

A {_plain(manifest.model["name"])} model, fitted on {manifest.people} people, that tells apart: \
{_plain(", ".join(manifest.classes))}. It is for research, not for clinical use.

## Score new patients

It needs {_plain(needs)}. Write a table with a column {_plain(manifest.columns["subject"])} and the columns below.

```sh
python -m monai.bundle run --config_file BUNDLE/configs/inference.json --cohort new.csv --output_dir runs/new
```

| View | Read as | Columns | Shape |
| --- | --- | --- | --- |
{views}

## Performance

{_plain(verdict)}

Such a figure comes from models fitted by the same recipe on parts of the cohort. It may not hold for other scanners or
people. To find out, score a table that has labels.

## What it holds

Weights, averages over the training people, and salted hashes of the training scans. It holds no subject id, path or
patient's own row. A MONAI config is code: run only bundles that you trust."""
