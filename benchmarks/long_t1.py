"""Every IXI head through the t1 modality, as a 4 mm volume: time, memory, failures, and age by ridge regression.

It needs NEUROBRAID_DATA. Given a folder, it writes the volumes there, and the overlays from the worst fit to the best.
"""

import base64
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks.measuring import resident_mb
from neurobraid import quality
from neurobraid.contracts import Context
from neurobraid.imaging import ToTemplate
from neurobraid_plugins.modalities.t1 import T1


def main(output: Path | None) -> None:
    folder = Path(os.environ["NEUROBRAID_DATA"], "ixi_t1")
    cohort, read = pd.read_csv(folder / "cohort.csv"), T1().within(Context(voxel_mm=4)).transform()
    before_mb, volumes, rows, pictures = resident_mb("VmRSS"), [], [], []
    for path in cohort["t1"]:
        start = time.process_time()
        with quality.recording() as record:
            brain = read(folder / path)
            volumes.append(ToTemplate(4)(brain).numpy())
        measures = {measure.name: measure.value for measure in record.measures}
        rows.append({"CPU seconds": time.process_time() - start, "concerns": record.concerns, **measures})
        pictures.append(base64.b64decode(record.picture.partition(",")[2]))
    table = pd.DataFrame(rows)
    print(table.describe().loc[["min", "50%", "max"]].T.round(2).to_string())
    print(f"{len(table)} scans passed, in {resident_mb('VmHWM') - before_mb:.0f} MB beyond imports.")

    voxels, folds = np.reshape(volumes, (len(volumes), -1)), PredefinedSplit(cohort["fold"])
    ages = cross_val_predict(RidgeCV(np.logspace(-2, 2, 9)), voxels.astype(float), cohort["age"], cv=folds)
    print(f"Age by ridge regression: MAE {np.abs(ages - cohort['age']).mean():.2f} years.")
    if output is not None:
        output.mkdir(parents=True, exist_ok=True)
        table.assign(subject=cohort["subject"]).to_csv(output / "measures.csv", index=False)
        np.savez(output / "ixi_4mm.npz", subjects=cohort["subject"].to_numpy(str), volumes=volumes)
        for place, row in enumerate(table["Correlation with the template after warping"].argsort()):
            (output / f"{place:03}_{cohort['subject'][row]}.jpg").write_bytes(pictures[row])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
