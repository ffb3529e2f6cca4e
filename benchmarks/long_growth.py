"""How a fit's time and memory grow with the cohort, for each task and kind of view, on simulated data. Run it by name.

Each figure is one fit on everyone, in a process of its own, with the imports' share taken off.
"""

import subprocess
import sys

import numpy as np
import pandas as pd

import neurobraid
from benchmarks.measuring import measure
from neurobraid.progress import quiet

CASES = [("table", "classification"), ("table", "regression"), ("table", "survival"), ("matrix", "classification")]


def fit(kind: str, task: str, people: int) -> None:
    random = np.random.default_rng(0)
    severity = random.normal(size=people)
    labels = {"classification": (severity > 0).astype(int), "regression": severity, "survival": np.exp(-severity)}
    table = pd.DataFrame({"subject": range(people), "label": labels[task], "event": np.arange(people) % 4 > 0})
    if kind == "table":
        columns = [f"x{number}" for number in range(30)]
        table[columns] = random.normal(size=(people, 30)) + 0.2 * severity[:, None]
        settings = {"model": "cross_view_gat", "views": {"table": {"modality": "tabular", "columns": columns}}}
    else:
        series = (
            random.normal(size=(120, 100)) + 0.1 * (2 + value) * random.normal(size=(120, 1)) for value in severity
        )
        table["fc"] = [np.corrcoef(each.T).astype(np.float16) for each in series]
        settings = {"views": {"fc": {"modality": "matrix"}}, "epochs": 1}
    study = neurobraid.Study(table, task=task, event="event" if task == "survival" else None, **settings)
    with quiet():
        timing = measure(study.fit, repeats=0)
    print(timing.median, timing.peak_mb)


if len(sys.argv) > 1:
    fit(sys.argv[1], sys.argv[2], int(sys.argv[3]))
else:
    for kind, task in CASES:
        commands = (
            [sys.executable, "-m", "benchmarks.long_growth", kind, task, str(people)] for people in (1000, 10_000)
        )
        small, large = (np.array(subprocess.check_output(command).split(), dtype=float) for command in commands)
        figures = [f"{seconds:.0f} s, {megabytes:.0f} MB" for seconds, megabytes in (large, small)]
        growth = "{:.1f} and {:.1f} times".format(*(large / small))
        print(
            f"| {task} from a {kind}: 10,000 people against 1,000 | {figures[0]} | {figures[1]} | {growth} |",
            flush=True,
        )
