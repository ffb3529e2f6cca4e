"""Reads the config that MONAI is running, as a whole.

MONAI ignores a key that nothing uses, reads the id ``010`` as 8, and tells a component neither the other keys nor where
its config lies. So the running workflow is looked up on the call stack. This is the only code that relies on how MONAI
runs a config: on a ``ConfigWorkflow`` with ``parser`` and ``config_root_path``, and on the parameters of ``run``.
"""

import inspect
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from monai.bundle import ConfigWorkflow, run
from monai.utils import ensure_tuple

from neurobraid.errors import InputError
from neurobraid.workflows import as_typed
from neurobraid.workflows.references import settings_of


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _workflow() -> ConfigWorkflow | None:
    """The one whose method is running. Any other that a caller holds may be another bundle's."""
    owners = (frame.f_locals.get("self") for frame in _callers())
    return next((owner for owner in owners if issubclass(type(owner), ConfigWorkflow)), None)


def _run_arguments() -> tuple[list[Path], list[str]]:
    """The config files, and the overrides that are text. A change to ``run``'s parameters is a KeyError here."""
    for frame in _callers():
        if frame.f_code is inspect.unwrap(run).__code__:
            files, overrides = ensure_tuple(frame.f_locals["config_file"]), frame.f_locals["override"].values()
            return [Path(file) for file in files if file], [value for value in overrides if isinstance(value, str)]
    return [], []


def running_root() -> Path | None:
    """The folder of the bundle whose config is running, if one is."""
    workflow = _workflow()
    return None if workflow is None else workflow.config_root_path.resolve().parent


def running_settings(known: Collection[str]) -> tuple[dict[str, Any], Path]:
    """The running config's keys as they were typed, mistyped ones too, and the bundle's folder.

    Args:
        known: The keys that the caller takes. Any other that some key refers to is a helper, and is left out.
    """
    workflow, root = _workflow(), running_root()
    if workflow is None or root is None:
        raise InputError("this runs inside a bundle's config. Use: python -m monai.bundle run --config_file ...")
    files, overrides = _run_arguments()
    texts, words = [file.read_text(errors="replace") for file in files], as_typed.command_line(sys.argv)
    config = as_typed.with_hashes(workflow.parser.get(), [*sys.argv, *overrides, *texts])
    yaml_texts = [text for file, text in zip(files, texts, strict=True) if file.suffix.lower() in (".yaml", ".yml")]
    config |= as_typed.from_files(config, yaml_texts) | as_typed.from_words(config, words)
    root = Path(config.get("bundle_root") or root)
    return settings_of(config | {"bundle_root": str(root)}, known, words), root
