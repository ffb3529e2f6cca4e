"""Toolboxes' whole output folders, and damaged MATLAB files."""

from contextlib import suppress

import numpy as np
import pytest
from scipy import io, sparse
from tests.plugins.modalities.series.writers import mat5

from neurobraid.errors import InputError
from neurobraid_plugins.modalities.bold import Bold
from neurobraid_plugins.modalities.toolboxes import matlab

CONN = "ROI_Subject001_Condition00{}.mat".format


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([CONN(0), CONN(1)], [("Subject001", "", CONN(1))]),
        ([CONN(1), CONN(2)], [("Subject001", "", CONN(1)), ("Subject001", "", CONN(2))]),
        (
            ["Results/ROISignals_P1.mat", "S2_Results/ROISignals_P1.mat"],
            [("P1", "S1", "ROISignals_P1.mat"), ("P1", "S2", "ROISignals_P1.mat")],
        ),
        (["P1.results/corr_000.netts"], [("P1", "", "corr_000.netts")]),
        (["sub-01.results/corr_000.netts"], [("01", "", "corr_000.netts")]),
        (["P1_roistats.1D"], [("P1", "", "P1_roistats.1D")]),
    ],
)
def test_whose_series_a_toolbox_wrote(tmp_path, names, expected):
    files = [tmp_path / name for name in names]
    for file in files:
        file.parent.mkdir(exist_ok=True)
    assert [(found.subject, found.visit, found.paths[0].name) for found in Bold.find(files)] == expected


def test_conns_motion_and_scrubbing_are_no_regions(tmp_path):
    series = np.random.default_rng(0).normal(size=(30, 4))
    path = mat5(tmp_path / CONN(0), data=list(series.T[:, :, None]), names=["a", "b", "realignment", "scrubbing"])
    np.testing.assert_array_equal(matlab.read_series(path, None).values, series[:, :2])


def test_no_changed_byte_of_an_uncompressed_file_crashes_the_reader(tmp_path):
    whole = tmp_path / "whole.mat"
    io.savemat(whole, {"Z": np.eye(2), "names": np.array(["ab", "c"], object), "sc": sparse.csc_array(np.eye(2))})
    content = whole.read_bytes()
    for place in range(128, len(content)):
        path = tmp_path / f"{place}.mat"
        path.write_bytes(content[:place] + bytes([content[place] ^ 8]) + content[place + 1 :])
        with suppress(InputError):
            matlab.variables(path)
    with pytest.raises(InputError, match="damaged"):
        matlab.variables(tmp_path / "176.mat")  # The type of Z's values.
    np.testing.assert_array_equal(matlab.variables(whole)["sc"], np.eye(2))
