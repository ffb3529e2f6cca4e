"""One scan, outside any study: what ``neurobraid.extract`` does."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai.data import MetaTensor

from neurobraid.cohort.arrays import as_file, is_in_memory
from neurobraid.contracts import Kind
from neurobraid.data.sources import exists
from neurobraid.data.view_settings import make_view
from neurobraid.data.views import View
from neurobraid.errors import InputError, located


def extract_scan(modality: str, source: Any, *, anatomy: Any = None, **settings: Any) -> MetaTensor:
    """See ``neurobraid.extract``."""
    view = make_view("scan", {"modality": modality, "anatomy": None if anatomy is None else "t1", **settings}, None)
    sources = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    _check(view, len(sources))
    with TemporaryDirectory() as scratch:
        paths = tuple(_path(each, Path(scratch) / str(number)) for number, each in enumerate(sources))
        if anatomy is not None:
            view = view.within(anatomy=_path(anatomy, Path(scratch) / "anatomy"))
        with located(", ".join("the array or image" if is_in_memory(each) else str(each) for each in sources)):
            values = view.read(paths if view.modality.reads == "paths" else paths[0])
    if view.connectome_name:
        values.meta["connectome"] = view.connectome_name
    return values


def _path(source: Any, folder: Path) -> Path:
    if is_in_memory(source):
        return as_file(source, folder)
    if not isinstance(source, str | Path):
        raise InputError(f"a {type(source).__name__} is no scan. Give a path, a NumPy array or a nibabel image.")
    path = Path(source).expanduser()
    if not exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    return path


def _check(view: View, sources: int) -> None:
    if view.reads_cells:
        raise InputError(f'"{view.modality_name}" reads cells of a cohort table, not a file. Use it in a study.')
    if view.modality.reads == "path" and sources != 1:
        raise InputError(f'"{view.modality_name}" reads one file or folder, but {sources} were given.')
    if view.connectome is None:
        return
    if view.connectome.step() is not None:
        raise InputError(
            f'"{view.connectome_name}" is fitted on a training cohort, so one scan has none. Use it as a view\'s '
            "connectome in a study, and score with neurobraid.load(bundle).predict(table)."
        )
    if view.modality.context.atlas is None and view.modality.output_kind() is Kind.VOLUME:
        raise InputError("a connectome needs regions. Give an atlas, such as schaefer400.")
