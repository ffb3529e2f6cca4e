"""What a reader needs to repeat a study, and what its authors must still report."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import PurePath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from neurobraid.contracts import Modality
from neurobraid.host import installed
from neurobraid.report import pages
from neurobraid.report.gallery import Gallery

if TYPE_CHECKING:
    from neurobraid.results.result import Result

LIBRARIES = (
    *("neurobraid", "monai", "torch", "pytorch-ignite", "torch-geometric", "scikit-learn", "numpy", "scipy"),
    *("pandas", "nibabel", "nilearn", "pydicom", "simpleitk", "matplotlib"),
)
LOCAL = ("title", "cohort", "output_dir", "cache_dir", "exclude")
"""Settings that say where things are, or who was left out, and not what was done."""
EMPTY: tuple[Any, ...] = (None, [], (), {})
LISTED_ITEMS = 40
"""Of a list, such as a view's columns. The bundle holds them all."""
OPEN_ITEMS = {
    "3 to 6": "The rationale and objectives, the source of the data, the setting and who was eligible",
    "8": "How the outcome was defined, and whether those who judged it were blind to the scans",
    "10": "Why the sample is large enough",
    "14": "How fairness between groups was considered",
    "17": "Ethical approval and consent",
    "18": "Funding, conflicts of interest, protocol, registration, and the sharing of data and code",
    "19": "Patient and public involvement",
    "25 to 27": "Interpretation, limitations, and how the model could be used in care",
}
"""Of the TRIPOD+AI checklist."""


def provenance(gallery: Gallery, result: Result) -> list[Markup]:
    """The blocks that list the models, the settings and the libraries."""
    models = [[row.name, row.role, row.description, ", ".join(row.scored_on)] for row in result.rows]
    about = "A view's settings are listed where they differ from the default. Of a path, only the file's name is shown."
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)]
    return [
        gallery.table("models", "Models", ["Name", "Role", "What it is", "Reads at test time"], models),
        gallery.table("settings", "Settings", ["Key", "Value"], list(_settings(result)), about),
        pages.heading("Library versions"),
        pages.part("bullets", versions, "versions"),
    ]


def left_to_authors() -> list[Markup]:
    """The blocks that say what no software can report."""
    opening = (
        "This page supplies material for items 7, 9b, 11 to 13, 15, 20, 21 and 23 of the TRIPOD+AI checklist. It does "
        "not make a paper compliant. These items remain open, as only the authors know the answers."
    )
    closing = (
        "For imaging, also report how the scans were acquired and de-identified. If settings were chosen after looking "
        "at these results, say so: the estimates are then optimistic, and only new people can correct them."
    )
    items = pages.table("", ["Item", "What to report"], list(OPEN_ITEMS.items()))
    return [pages.note(opening, look=""), items, pages.note(closing, look="")]


def _settings(result: Result) -> Iterator[tuple[str, str]]:
    used_atlas = bool(result.atlases) or any(scan.record.atlas_space is not None for scan in result.scans)
    for key, value in result.settings.items():
        if key == "views":
            yield from ((f"views: {view}", _spelt(_without_defaults(one))) for view, one in value.items())
        elif key not in LOCAL and value not in EMPTY and (key != "atlas" or used_atlas):
            yield key, _spelt(value)


def _without_defaults(view: Mapping[str, Any]) -> dict[str, Any]:
    """A default may not apply to the files that were given, as denoising does not to series that are cleaned."""
    offer = installed().offered(Modality).get(str(view.get("modality")))
    fields = offer.plugin.model_fields if offer else {}
    return {
        key: value for key, value in view.items() if key not in fields or _spelt(value) != _spelt(fields[key].default)
    }


def _spelt(value: Any) -> str:
    """A setting as text. Of a path, only the last name is kept."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_spelt(one)}" for key, one in value.items() if one not in EMPTY) + "}"
    if isinstance(value, list | tuple):
        more = f" and {len(value) - LISTED_ITEMS:,} more" if len(value) > LISTED_ITEMS else ""
        return f"[{', '.join(map(_spelt, value[:LISTED_ITEMS]))}{more}]"
    if isinstance(value, str | PurePath):
        path = PureWindowsPath(value)  # It reads both kinds of slash.
        return path.name if path.root or isinstance(value, PurePath) or str(value).startswith("~") else str(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
