"""How well measured binding ratios follow the true ones, in 50 simulated DaT scans of each anatomy.

The second anatomy needs the folder ``striatal_voi_mni`` below ``NEUROBRAID_DATA``.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from tests.plugins.modalities.spect import anatomy

from neurobraid.imaging import as_volume
from neurobraid.simulation.dat import HEALTHY_SBR, REGIONS, VULNERABILITY, simulate_scan
from neurobraid_plugins.modalities.spect import FindStriata, ToBindingRatios

SCANS = 50


def main() -> None:
    random = np.random.default_rng(0)
    losses = np.tile(random.uniform(0.15, 0.85, (SCANS, 2)), 3) * (np.arange(SCANS) % 2)[:, None]
    truth = HEALTHY_SBR * random.lognormal(0, 0.15, (SCANS, 1)) * (1 - VULNERABILITY * losses)
    simulators = {"Ellipsoids": simulate_scan}
    if "NEUROBRAID_DATA" in os.environ:
        simulators["CIT168"] = partial(anatomy.scan, Path(os.environ["NEUROBRAID_DATA"], "striatal_voi_mni"))
    for name, simulate in simulators.items():
        measured = []
        for ratios in truth:
            found = ToBindingRatios()(FindStriata()(as_volume(*simulate(ratios, random))))
            measured.append([float(found[found.meta["names"].index(f"sbr_{region}")]) for region in REGIONS])
        correlations = np.diagonal(np.corrcoef(np.transpose(measured), truth.T), len(REGIONS))
        recovery = np.sum(measured, 0) / truth.sum(0)
        print(f"| {name} | r: {correlations.round(3).tolist()} | recovered: {recovery.round(2).tolist()} |", flush=True)


if __name__ == "__main__":
    main()
