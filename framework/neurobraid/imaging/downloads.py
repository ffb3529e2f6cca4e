"""Atlas images from TemplateFlow, each downloaded once."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir

from neurobraid.errors import InputError
from neurobraid.files import atomic


def templateflow_image(atlas: str, template: str, file: str) -> Path:
    """The path of a template's ``file`` in TemplateFlow's folder.

    Raises:
        InputError: The file is not there, and cannot be downloaded. The message names the ``atlas``.
    """
    home = Path(os.environ.get("TEMPLATEFLOW_HOME") or user_cache_dir("templateflow")).absolute()
    path = home / f"tpl-{template}" / file
    if path.is_file() and path.stat().st_size:
        return path
    if failure := _download(template, path):
        raise InputError(
            f"the atlas {atlas} could not be downloaded from TemplateFlow ({failure}). "
            f"Connect to the internet once, or copy the file to {path} (TEMPLATEFLOW_HOME moves that folder), "
            'or set "atlas" to another, such as a label image of your own.'
        )
    return path


@cache
def _download(template: str, path: Path) -> str | None:
    """The cause of failure, if any. It is remembered, so that a cohort waits for a dead network only once."""
    from templateflow import TemplateFlowClient

    # TemplateFlow writes in place, so it works in a private folder: other processes never see half a file.
    with tempfile.TemporaryDirectory() as folder:
        stub = Path(folder, path.parent.name, path.name)
        stub.parent.mkdir()
        stub.touch()
        try:
            TemplateFlowClient(folder, use_datalad=False).get(template, suffix="dseg")
        except (OSError, RuntimeError) as error:
            return type(error).__name__
        if stub.read_bytes()[:2] != b"\x1f\x8b":
            return "the answer was not an image"
        with atomic(path) as draft:
            shutil.copyfile(stub, draft)
    return None
