"""Reading text matrices against NumPy's loadtxt, and cohort tables against pandas.read_csv with its defaults."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import compare
from neurobraid.tables import Table, read_array, read_table

ROWS = 50_000


def matrix(folder: Path, regions: int) -> None:
    names = [f"region_{number}" for number in range(regions)]
    values = np.corrcoef(np.random.default_rng(0).normal(size=(regions, 200)))
    pd.DataFrame(values, names, names).to_csv(path := folder / "relmat.tsv", sep="\t", index_label="Node")
    compare(
        f"Text matrix, {regions} regions, against numpy.loadtxt",
        lambda: read_array(path, square=True).values,
        partial(np.loadtxt, path, delimiter="\t", skiprows=1, usecols=range(1, regions + 1)),
        np.testing.assert_array_equal,
    )


def cohorts() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    people = pd.DataFrame({"subject": [f"sub-{number:06}" for number in range(ROWS)]})
    numbers = pd.DataFrame(random.normal(size=(ROWS, 12))).add_prefix("x")
    return {
        "labels and paths": people.assign(
            label=random.choice(["control", "mild impairment"], ROWS),
            age=random.normal(70, 8, ROWS).round(1),
            pet="scans/" + people["subject"] + "/pet.nii.gz",
        ),
        "12 columns of two decimals": people.join(numbers.round(2)),
        "12 columns of full precision": people.join(numbers),
    }


def agree(table: Table, frame: pd.DataFrame) -> None:
    ours = pd.DataFrame({name: table.values(name) for name in table.columns})
    pd.testing.assert_frame_equal(ours.astype(frame.dtypes), frame)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for regions in (100, 400, 1000):
            matrix(Path(folder), regions)
        path = Path(folder, "cohort.csv")
        for title, frame in cohorts().items():
            frame.to_csv(path, index=False)
            compare(
                f"Cohort table, {ROWS:,} rows, {title}, against pandas.read_csv",
                partial(read_table, path, expect=["subject"]),
                partial(pd.read_csv, path),
                agree,
            )


if __name__ == "__main__":
    main()
