"""The untrained bundles that come with the package."""

from pathlib import Path

DEFAULT_BUNDLE = "mx_arm"
"""Its recipe serves a study whose model has no bundle of its own."""


def shipped_bundles() -> dict[str, Path]:
    """By name. A wheel holds them inside the package, and a checkout beside ``framework/``."""
    package = Path(__file__).parent
    folder = package / "_bundles" if (package / "_bundles").is_dir() else package.parents[1] / "bundles"
    return {path.name: path for path in sorted(folder.iterdir()) if path.is_dir()}
