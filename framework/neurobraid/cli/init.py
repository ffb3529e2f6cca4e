"""``neurobraid init``."""

import shutil
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from neurobraid.errors import InputError, choices
from neurobraid.shipped import shipped_bundles


def init(
    bundle: Annotated[str, typer.Argument(help="mx_arm or cross_view_gat.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a shipped bundle to DIR, for python -m monai.bundle run."""
    shipped = shipped_bundles()
    if bundle not in shipped:
        raise InputError(f'no bundle is called "{bundle}". {choices(bundle, shipped)}')
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already, and is not an empty folder. Give a new one.")
    shutil.copytree(shipped[bundle], folder, dirs_exist_ok=True)
    config = quote(str(folder / "configs" / "train.yaml"))
    typer.echo(f"Next: python -m monai.bundle run --config_file {config} --cohort cohort.csv --output_dir runs/a")
