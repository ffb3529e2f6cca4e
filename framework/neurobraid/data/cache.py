"""Views that were read already, keyed by file content, atlas, settings and plugin versions."""

import hashlib
import json
import os
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from time import time
from typing import Any, NamedTuple

import platformdirs
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from neurobraid import quality
from neurobraid.contracts import Kind, Shape
from neurobraid.data.views import View
from neurobraid.files import atomic
from neurobraid.host import installed

FORMAT = 2
"""Raise it when reading, registering or parcellating gives other results."""
MEMORY_BYTES = 2**30
SETTLED_SECONDS = 2
"""A file's time of change can be this coarse, so only an older file is trusted to be the same at the same time."""


class Entry(NamedTuple):
    """One visit's view, as it was read."""

    values: torch.Tensor
    forms: Mapping[str, torch.Tensor]
    shape: Shape
    record: quality.Record


def default_folder() -> Path:
    """``NEUROBRAID_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("NEUROBRAID_CACHE") or platformdirs.user_cache_dir("neurobraid"))


def digest(*parts: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    """Of a file's content. A file that many visits share, such as a stack of matrices, is read once."""
    status = path.stat()
    if time() - status.st_ctime < SETTLED_SECONDS:
        return _file_digest.__wrapped__(path, None)
    return _file_digest(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _file_digest(path: Path, _stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def values_digest(values: torch.Tensor) -> str:
    """Of a tensor's bytes."""
    return xxhash.xxh3_128_hexdigest(values.contiguous().numpy().tobytes())


def setting_files(view: View) -> dict[str, Path]:
    """The files that the view's settings name, such as a mask, by the text that names each."""
    plugins = [] if view.reads_cells else [view.modality, view.connectome]
    settings = [plugin.model_dump(mode="json") for plugin in (*plugins, *view.transform) if plugin is not None]
    paths = {text: Path(text).expanduser() for text in _texts(settings) if re.search(r"\.\w+$", text)}
    return {text: path for text, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113


def _texts(settings: Any) -> list[str]:
    if isinstance(settings, dict | list):
        return [
            text for item in (settings.values() if isinstance(settings, dict) else settings) for text in _texts(item)
        ]
    return [settings] if isinstance(settings, str) else []


def view_key(view: View) -> str:
    """All that a view's result depends on, besides the visit's own files."""
    plugins = [plugin for plugin in (view.modality, view.connectome) if plugin is not None]
    releases = sorted(offer.release for offer in installed().offers if offer.plugin in map(type, plugins))
    atlas = view.modality.context.atlas if view.modality.output_kind() in (Kind.VOLUME, Kind.SERIES) else None
    return digest(
        FORMAT,
        {key: value for key, value in view.describe().items() if key != "columns"},
        [key for key, form in view.forms.items() if form.build],
        [plugin.version for plugin in plugins],
        [file_digest(file) for file in setting_files(view).values()],
        releases,
        atlas and atlas.fingerprint(),
    )


def source_files(sources: Callable[[Path], Iterable[Path]], paths: Iterable[Path]) -> list[tuple[str, dict[str, str]]]:
    """For each path: its name, and the content digest of each file behind it, by that file's place.

    The path's own name counts, as it picks one series of a folder or one matrix of a stack. So do the others, as a
    name may declare a space or a tracer.
    """
    return [(path.name, _digests(sources(path), path.parent)) for path in paths]


def _digests(files: Iterable[Path], folder: Path) -> dict[str, str]:
    return {os.path.relpath(file, folder): file_digest(file) for file in sorted(set(files)) if file.is_file()}


def _checksum(tensors: Mapping[str, torch.Tensor], about: Sequence[str]) -> str:
    return digest({name: (values_digest(values), values.shape) for name, values in tensors.items()}, about)


_in_memory: OrderedDict[str, Entry] = OrderedDict()


def load(folder: Path | None, key: str) -> Entry | None:
    """The entry, from a folder or else from this process's memory. None if it is absent or damaged."""
    if folder is None:
        found = _in_memory.get(key)
        return found and found._replace(record=found.record.model_copy(deep=True))
    try:
        with safe_open(_path(folder, key), "pt") as file:
            tensors, about = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()  # noqa: SIM118
        if about["checksum"] != _checksum(tensors, [about["shape"], about["record"]]):
            return None
        shape = Shape.from_json(json.loads(about["shape"]))
        return Entry(tensors.pop("values"), tensors, shape, quality.Record.model_validate_json(about["record"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return None


def store(folder: Path | None, key: str, entry: Entry) -> None:
    """An entry is written whole or not at all, so runs can share a folder. Memory forgets the oldest entries."""
    tensors = {name: values.contiguous() for name, values in {"values": entry.values, **entry.forms}.items()}
    if folder is None:
        _in_memory[key] = entry._replace(record=entry.record.model_copy(deep=True))
        while len(_in_memory) * sum(values.nbytes for values in tensors.values()) > MEMORY_BYTES:
            _in_memory.popitem(last=False)
        return
    about = {"shape": json.dumps(asdict(entry.shape)), "record": entry.record.model_dump_json()}
    about["checksum"] = _checksum(tensors, list(about.values()))
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    _path(folder, key).parent.mkdir(exist_ok=True, mode=0o700)
    with atomic(_path(folder, key)) as draft:
        draft.write_bytes(save(tensors, about))


def _path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.safetensors"
