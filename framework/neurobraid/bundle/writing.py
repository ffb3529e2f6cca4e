"""Writes a trained bundle as a complete MONAI bundle. It holds no subject id, path or patient's row."""

import io
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from neurobraid.bundle import configs
from neurobraid.bundle.card import model_card
from neurobraid.bundle.manifest import (
    ATLAS,
    BASELINES,
    FILES,
    FORMAT_VERSION,
    MANIFEST,
    WEIGHTS,
    Bundle,
    Manifest,
    renamed,
)
from neurobraid.contracts import Connectome, Modality, Model, Plugin
from neurobraid.data.cache import file_digest, setting_files
from neurobraid.data.views import View
from neurobraid.host import installed
from neurobraid.shipped import shipped_bundles
from neurobraid.training.estimator import Estimator


def stored_settings(estimator: Estimator) -> dict[str, Any]:
    """The model's name and settings. Files such as starting weights have done their work once it is trained."""
    paths = {key for key, value in estimator.model if isinstance(value, Path)}
    return {"name": estimator.plugin, **estimator.model.model_dump(mode="json", by_alias=True, exclude=paths)}


def write_bundle(bundle: Bundle, folder: Path, source: Path | None = None) -> None:
    """Write into an empty folder. ``source`` is the bundle whose licence and logging config to take along."""
    for part in ("configs", "models", "docs"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    spaces = bundle.manifest.atlas_spaces
    baselines = {name: _state(baseline) for name, baseline in bundle.baselines.items()}
    fields = bundle.manifest.model_dump() | {
        "format_version": FORMAT_VERSION,
        "requires": _requirements(bundle),
        "model": stored_settings(bundle.estimator),
        "views": {name: _portable(view, folder, spaces.get(name)) for name, view in bundle.views.items()},
        "weights_digest": _save(_state(bundle.estimator), folder / WEIGHTS),
        "baselines_digest": _save(baselines, folder / BASELINES) if baselines else "",
    }
    manifest = Manifest.model_validate(fields)
    if source is None or not (source / "LICENSE").is_file():
        source = next(iter(shipped_bundles().values()))
    for name in ("LICENSE", "configs/logging.conf"):
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
    texts = {
        MANIFEST: manifest.model_dump_json(indent=1),
        Path("configs/inference.json"): json.dumps(configs.scoring("infer"), indent=2),
        Path("configs/evaluate.json"): json.dumps(configs.scoring("evaluate"), indent=2),
        Path("configs/metadata.json"): json.dumps(configs.metadata(manifest, bundle), indent=2),
        Path("docs/README.md"): model_card(manifest),
    }
    for path, text in texts.items():
        (folder / path).write_text(text + "\n", encoding="utf-8")


def _state(estimator: Estimator) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().clone() for name, tensor in estimator.parts.state_dict().items()}


def _save(state: Mapping[str, Any], path: Path) -> str:
    """Returns the file's digest."""
    content = io.BytesIO()  # Writing through torch would hide a full disk inside a RuntimeError.
    torch.save(state, content)
    path.write_bytes(content.getbuffer())
    return file_digest(path)


def _requirements(bundle: Bundle) -> list[dict[str, Any]]:
    needed: list[tuple[type[Plugin], str | None]] = [(Model, bundle.estimator.plugin)]
    for view in bundle.views.values():
        needed += [(Modality, view.modality_name), (Connectome, view.connectome_name)]
    needed += [(Model, baseline.plugin) for baseline in bundle.baselines.values()]
    offers = [installed().offer(contract, name) for contract, name in dict.fromkeys(needed) if name]
    return [
        {
            "kind": offer.kind,
            "name": offer.name,
            "distribution": offer.distribution,
            "release": offer.release,
            "version": offer.plugin.version,
        }
        for offer in offers
    ]


def _portable(view: View, folder: Path, spaces: list[str] | None) -> dict[str, Any]:
    """The view's settings. Its atlas, and any file that a setting names, are copied into the bundle."""
    copies = {}
    for text, file in setting_files(view).items():
        suffixes = file.suffixes[-2:] if file.suffix == ".gz" else file.suffixes[-1:]
        copies[text] = FILES / (file_digest(file)[:12] + "".join(suffixes))
        (folder / FILES).mkdir(exist_ok=True)
        shutil.copyfile(file, folder / copies[text])
    spec = renamed(view.describe(), {text: copy.as_posix() for text, copy in copies.items()})
    atlas = view.modality.context.atlas
    if atlas is not None and spaces is not None:
        spec["atlas"] = atlas.save(folder / ATLAS, spaces)
    return spec
