"""Reads one visit's view, through the cache."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from monai.data import MetaTensor

from neurobraid import quality
from neurobraid.contracts import Kind, Shape
from neurobraid.data import cache
from neurobraid.data.views import Source, View
from neurobraid.errors import InputError
from neurobraid.imaging.anatomy import t1_files


@dataclass
class Reading:
    """What became of one visit's view."""

    record: quality.Record = field(default_factory=quality.Record)
    failure: str | None = None
    key: str = ""
    """In the cache. Cells have none: they are quick to read, and are a patient's own row."""
    content: str = ""
    """A digest of the values."""
    files: str = ""
    """A digest of the files' content, for a view that is read from files."""

    @property
    def marks(self) -> tuple[str, ...]:
        """By these a scan is known again, whether it was saved anew or is read with other settings."""
        return (self.files, self.content) if self.files else ()

    @contextmanager
    def failing(self) -> Iterator[None]:
        """Keep bad input from the block as the ``failure``."""
        try:
            yield
        except InputError as error:
            self.failure = " ".join(error.lines)
        except OSError as error:
            if error.errno != errno.EACCES:
                raise
            self.failure = "a file cannot be read. Check its permissions."


def identify(view: View, view_key: str, source: Source) -> Reading:
    """A reading that has its ``key`` and ``files``, and nothing read yet."""
    reading = Reading()
    if isinstance(source, Mapping):
        return reading
    with reading.failing():
        found = cache.source_files(view.modality.sources, source if isinstance(source, tuple) else [source])
        anatomy = view.modality.context.anatomy
        reading.key = cache.digest(view_key, found, anatomy and cache.source_files(t1_files, [anatomy]))
        reading.files = cache.digest(sorted(mark for name, files in found for mark in _marks(name, files)))
    return reading


def _marks(name: str, files: Mapping[str, str]) -> Sequence[str]:
    """The files' content. Where a path picks one of many images or matrices, which one it picks counts too."""
    if name not in files and "#" in name:
        return [*files.values(), name.rpartition("#")[2]]
    if name in files and sum(Path(other).suffix == Path(name).suffix for other in files) > 1:
        return [files[name]]
    return list(files.values())


def read_entry(view: View, source: Source) -> tuple[Reading, cache.Entry | None]:
    """Really read it. The entry is None if the reading has a ``failure``."""
    with quality.recording() as record:
        reading = Reading(record)
        try:
            with reading.failing():
                if view.anatomy and view.modality.context.anatomy is None:
                    quality.note("This visit has no T1 scan, so it was registered straight to the template.")
                values = view.read(source)
                plain = values.as_tensor().float()
                return reading, cache.Entry(plain, values.meta.get("forms", {}), _shape(view, values), record)
        except Exception as error:
            error.add_note(f'This happened in the modality "{view.modality_name}", on {source}.')
            raise
    return reading, None


def _shape(view: View, values: MetaTensor) -> Shape:
    shown = {key: values.meta.get(key) for key in ("sides", "regions", "background")}
    affine = values.affine.tolist() if view.kind is Kind.VOLUME else None
    names = list(map(str, values.meta.get("names", ())))
    return Shape.from_json({"kind": view.kind, "size": values.shape, "names": names, "affine": affine, **shown})
