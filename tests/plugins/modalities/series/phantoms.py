"""Small simulated ASL and BOLD files whose right answers are known."""

import json

import nibabel as nib
import numpy as np
import pandas as pd

AFFINE = nib.affines.from_matvec(4 * np.eye(3), [-22, -18, -14])
SHAPE = (12, 10, 8)
PCASL = {
    "ArterialSpinLabelingType": "PCASL",
    "PostLabelingDelay": 1.8,
    "LabelingDuration": 1.8,
    "BackgroundSuppression": False,
    "M0Type": "Included",
    "RepetitionTimePreparation": 6.0,
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "3D",
}
RUN = "sub-01_task-rest_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def save(path, voxels, affine=AFFINE, dtype=np.float32, **sidecar):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.asarray(voxels), affine, dtype=dtype), path)
    if sidecar:
        fields = {key: value for key, value in sidecar.items() if value is not None}
        path.with_name(path.name.split(".")[0] + ".json").write_text(json.dumps(fields))
    return path


def volumes(levels, shape=SHAPE):
    return np.stack([np.broadcast_to(np.asarray(level, float), shape) for level in levels], -1)


def asl(folder, series=(("m0scan", 1000), ("control", 1000), ("label", 994)), name="sub-01", **changes):
    """By default dM / M0 is 0.006. A change to None removes the field."""
    types, levels = zip(*series, strict=True)
    path = save(folder / f"{name}_asl.nii.gz", volumes(levels), **(PCASL | changes))
    (folder / f"{name}_aslcontext.tsv").write_text("\n".join(["volume_type", *types]) + "\n")
    return path


def octants():
    """Eight regions whose labels are not consecutive."""
    x, y, z = np.indices(SHAPE)
    return 3 * (1 + (x >= 6) + 2 * (y >= 5) + 4 * (z >= 4))


def atlas(folder, labels=None):
    return save(folder / "atlas.nii.gz", octants() if labels is None else labels, dtype=np.int16)


def bold(count=80, seed=0):
    """Voxels, and their regional means."""
    rng, labels = np.random.default_rng(seed), octants()
    voxels = 1000 + rng.normal(0, 5, (25, count))[labels] + rng.normal(0, 2, (*SHAPE, count))
    voxels = voxels.astype(np.float32)
    return voxels, np.stack([voxels[labels == label].mean(0, dtype=float) for label in np.unique(labels)], 1)


def confounds(count=80, seed=0):
    """A table as fMRIPrep writes it, with two volumes before the steady state and two jerks."""
    rng, columns = np.random.default_rng(seed), {}
    for name in (*MOTION, "csf", "white_matter", "global_signal"):
        values = rng.normal(size=count)
        change = np.diff(values, prepend=np.nan)
        columns |= {name: values, f"{name}_power2": values**2}
        columns |= {f"{name}_derivative1": change, f"{name}_derivative1_power2": change**2}
    columns |= {f"a_comp_cor_{k:02}": rng.normal(size=count) for k in range(3)}
    columns |= {f"cosine{k:02}": np.cos(np.pi * (k + 1) * (np.arange(count) + 0.5) / count) for k in range(2)}
    columns |= {f"non_steady_state_outlier{k:02}": np.eye(count, dtype=int)[k] for k in range(2)}
    table = pd.DataFrame({**columns, "framewise_displacement": 0.1, "std_dvars": 1.0})
    table.loc[0, ["framewise_displacement", "std_dvars"]] = np.nan
    table.loc[20, "framewise_displacement"], table.loc[40, "std_dvars"] = 0.9, 2.0
    return table


def fmriprep(folder, voxels, table, name=RUN, affine=AFFINE, **sidecar):
    path = save(folder / name, voxels, affine, **({"RepetitionTime": 0.8} | sidecar))
    file = folder / f"{name.split('_space')[0].split('_desc')[0]}_desc-confounds_timeseries.tsv"
    table.to_csv(file, sep="\t", index=False, na_rep="n/a")
    components = {name: {"Mask": "combined"} for name in table if name.startswith("a_comp_cor")}
    file.with_suffix(".json").write_text(json.dumps(components))
    return path


def touch(folder, *names):
    paths = [folder / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths
