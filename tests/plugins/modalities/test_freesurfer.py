import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monai.data import CacheDataset
from monai.transforms import Compose

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.testing import check_modality
from neurobraid_plugins.modalities.freesurfer import FreeSurfer, ReadStats, ReadStatsd, ToVectord

ASEG = """# Title Segmentation Statistics
# Measure SurfaceHoles, SurfaceHoles, Total number of defect holes in surfaces prior to fixing, 31, unitless
# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000.5, mm^3
# NRows 3
# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean normStdDev normMin normMax normRange
  1  10  8100  8000.5  Left-Thalamus-Proper  90.0  8.0  50.0  120.0  70.0
  2  17  4300  4210.0  Left-Hippocampus      70.0  7.0  40.0  100.0  60.0
  3  72     0     0.0  5th-Ventricle          0.0  0.0   0.0    0.0   0.0
"""
VOLUMES = {"EstimatedTotalIntraCranialVol": 1500000.5, "Left-Hippocampus": 4210, "Left-Thalamus": 8000.5}
THICKNESS = {"lh": {"cuneus": 1.75, "insula": 3.125}, "rh": {"cuneus": 2.0, "insula": 2.875}}
CORTEX = {f"{side}_{region}_thickness": mm for side, regions in THICKNESS.items() for region, mm in regions.items()}


def write_subject(folder, thickness=THICKNESS):
    (folder / "stats").mkdir(parents=True)
    (folder / "stats" / "aseg.stats").write_text(ASEG)
    for side, regions in thickness.items():
        header = "StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv FoldInd CurvInd"
        rows = "".join(f"{region:<40} 1400 950 2300 {mm} 0.5 0.1 0.02 10 1.0\n" for region, mm in regions.items())
        (folder / "stats" / f"{side}.aparc.stats").write_text(f"# hemi {side}\n# ColHeaders {header}\n{rows}")
    return folder


def named(tensor):
    return dict(zip(tensor.meta["names"], tensor.tolist(), strict=True))


def test_a_subjects_folder_gives_thickness_volumes_and_head_size(tmp_path):
    folder = write_subject(tmp_path / "bert")
    with quality.recording() as record:
        assert named(FreeSurfer().transform()((folder,))) == CORTEX | VOLUMES
    assert "the thickness of 2 cortical regions in each hemisphere; the volume of" in FreeSurfer().methods([record])
    assert ReadStats()(folder / "stats" / "aseg.stats") == VOLUMES
    assert ReadStats(measures=["area"], subcortical=False)(folder / "stats")["rh_insula_area"] == 950
    check_modality(FreeSurfer, folder)


def test_the_transforms_work_in_anyones_own_data_set(tmp_path):
    steps = pickle.loads(pickle.dumps(Compose([ReadStatsd(keys="fs", subcortical=False), ToVectord(keys="fs")])))
    (visit,) = CacheDataset([{"fs": str(write_subject(tmp_path / "bert"))}], steps, progress=False)
    assert named(visit["fs"]) == CORTEX


@pytest.mark.parametrize(("delimiter", "transpose"), [("\t", False), (",", False), (" ", False), ("\t", True)])
def test_tables_give_the_values_of_the_stats_files(tmp_path, delimiter, transpose):
    aseg = {"Left-Thalamus-Proper": 8000.5, "Left-Hippocampus": 4210, "SurfaceHoles": 31, "eTIV": 1500000.5}
    for name, corner, values in ("aparc.txt", "lh.aparc.thickness", CORTEX), ("aseg.txt", "Measure:volume", aseg):
        frame = pd.DataFrame([dict.fromkeys(values, 7), values], index=["sub-1_ses-a", "sub-1_ses-b"])
        (frame.T if transpose else frame).to_csv(tmp_path / name, sep=delimiter, index_label=corner)
    _, found = FreeSurfer.find(sorted(tmp_path.iterdir()))
    assert (found.subject, found.visit) == ("1", "b")
    assert named(FreeSurfer().transform()(found.paths)) == CORTEX | VOLUMES
    assert FreeSurfer().locate(tmp_path / "aparc.txt", "sub-1", "b") == found.paths[0]
    assert FreeSurfer().sources(found.paths[0]) == [tmp_path / "aparc.txt"]


def test_real_thicknesses_survive_the_trip_through_stats_files_and_a_lost_region_is_a_gap(data, tmp_path):
    row = pd.read_csv(data / "ixi_thickness" / "cohort.csv").filter(regex="^[lr]h_[a-z]+_thickness").iloc[0]
    sides = {side: {name.split("_")[1]: mm for name, mm in row.items() if name[:2] == side} for side in ("lh", "rh")}
    del sides["lh"]["frontalpole"]
    row["lh_frontalpole_thickness"] = np.nan
    values = ReadStats(subcortical=False)(write_subject(tmp_path / "a", sides))
    assert values == pytest.approx(row.to_dict(), nan_ok=True)


def test_subjects_are_found_by_their_folders_without_templates():
    folders = ["sub-01_ses-a", "sub-01_ses-b.long.sub-01", "sub-01", "901_S_0001", "fsaverage", "sub-02/ses-c/sub-02"]
    files = [Path("/fs", folder, "stats", "aseg.stats") for folder in folders] + [Path("/fs/sub-01/base-tps")]
    found = {(scan.subject, scan.visit): scan.paths[0].name for scan in FreeSurfer.find(files)}
    assert list(found) == [("901_S_0001", ""), ("01", "a"), ("01", "b"), ("02", "c")]


def test_an_unfinished_subject_or_two_peoples_files_are_refused(tmp_path):
    first, second = write_subject(tmp_path / "a"), write_subject(tmp_path / "b", {"lh": {"cuneus": 2.5}})
    with pytest.raises(InputError, match=r"rh.aparc.stats: it does not exist"):
        ReadStats()(second)
    with pytest.raises(InputError, match="another lh_cuneus_thickness"):
        ReadStats()([first, second / "stats" / "lh.aparc.stats"])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(0, len(ASEG)), st.integers(0, 60), st.sampled_from(["", "\n", " x ", "#", "\0"]))
def test_a_damaged_file_gives_numbers_or_one_line_and_a_cut_one_only_right_numbers(tmp_path_factory, at, lost, noise):
    path = tmp_path_factory.getbasetemp() / "aseg.stats"
    for text in ASEG[:at] + noise + ASEG[at + lost :], ASEG[:at]:
        path.write_text(text)
        try:
            values = ReadStats()(path)
        except InputError as error:
            assert len(error.lines) == 1
        else:
            assert values == VOLUMES or (text != ASEG[:at] and all(map(np.isfinite, values.values())))
