"""``neurobraid demo``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

import typer

from neurobraid.errors import InputError
from neurobraid.files import atomic, write_text
from neurobraid.shipped import shipped_bundles

PEOPLE, NEW_PEOPLE = 80, 2
MOST_WORKERS = 6
"""One for each fold and the fit on everyone. The processes that read the scans are there already."""


def demo(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the cohorts and results go.")]) -> None:
    """Simulate two cohorts, train both bundles, and say where the reports are. It needs no network."""
    data = folder / "simulated"
    if folder.is_dir() and not data.is_dir() and any((folder / name).exists() for name in shipped_bundles()):
        raise InputError(f"{folder} holds results that are not the demo's. Give a new folder.")
    import joblib
    import yaml

    from neurobraid import Study
    from neurobraid.simulation.cohort import simulate_cohort
    from neurobraid.simulation.dat import simulate_dat_cohort

    studies: dict[str, dict[str, Any]] = {
        "mx_arm": {
            "model": {"name": "mx_arm"},
            "positive": "patient",
            "site": "site",
            "atlas": str(data / "mx_arm" / "atlas.nii.gz"),
        },
        "cross_view_gat": {
            "model": {"name": "cross_view_gat", "encoder": "two_layer", "encoder_pixels": 32, "autoencoder_epochs": 15},
            "positive": "parkinson",
            "views": {
                "image": {"modality": "spect", "column": "spect"},
                "clinical": {"modality": "tabular", "columns": ["age", "sex", "motor_score", "smell_score"]},
            },
        },
    }
    simulators: list[Callable[..., Path]] = [simulate_cohort, partial(simulate_dat_cohort, early=True)]
    for (name, study), simulate in zip(studies.items(), simulators, strict=True):
        if not (data / name).is_dir():
            typer.echo(f"Simulating a cohort for {name}.", err=True)
            _write_cohorts(simulate, data / name)
        study |= {"cohort": str(data / name / "cohort.csv"), "covariates": ["age", "sex"], "title": "Simulated data"}
        write_text(data / name / "study.yaml", yaml.safe_dump(study, sort_keys=False))
        Study(**study, workers=min(joblib.cpu_count(), MOST_WORKERS)).run(folder / name)
    typer.echo("\nThe data are simulated. Reports:")
    for name in studies:
        typer.echo(f"  {folder / name / 'report.html'}")
    typer.echo(f"Training curves: tensorboard --logdir {quote(str(folder))}")
    bundle, new, output = (quote(str(folder / part)) for part in ("mx_arm/bundle", "simulated/mx_arm/new.csv", "new"))
    typer.echo(f"Score two new patients: neurobraid predict {bundle} {new} -o {output}")


def _write_cohorts(simulate: Callable[..., Path], folder: Path) -> None:
    """``cohort.csv`` to train on, and ``new.csv`` with two more people and no labels."""
    import pandas as pd

    with atomic(folder) as draft:
        draft.mkdir()
        table = pd.read_csv(simulate(draft, people=PEOPLE + NEW_PEOPLE), dtype=str)
        table[:PEOPLE].to_csv(draft / "cohort.csv", index=False)
        table[PEOPLE:].drop(columns="label").to_csv(draft / "new.csv", index=False)
