import gzip
import pickle
import shutil
import tracemalloc

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.signal import clean
from scipy import ndimage
from scipy.spatial.transform import Rotation
from tests.plugins.modalities.series import phantoms
from tests.plugins.modalities.series.phantoms import AFFINE, RUN, SHAPE, bold, confounds, fmriprep, octants, save, touch

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid.simulation.brain import brain
from neurobraid_plugins.modalities.bold import Bold

XCPD = "sub-01_task-rest_space-MNI152NLin6Asym_seg-4S456Parcels_stat-mean_timeseries.tsv"


@pytest.fixture
def read(tmp_path):
    atlas = phantoms.atlas(tmp_path)
    return lambda source, **settings: extract("bold", source, atlas=atlas, **settings).numpy()


def by_nilearn(path, means, strategy="simple", filters=(), **options):
    regressors, kept = load_confounds_strategy(str(path), strategy, **options)
    return clean(means, confounds=regressors, sample_mask=kept, t_r=0.8, standardize="zscore_sample", **dict(filters))


@pytest.mark.parametrize("name", ["run.nii", "run.nii.gz", "sub-01_bold.nii.gz"])
def test_a_bare_file_gives_plain_regional_means(tmp_path, read, name):
    voxels, means = bold()
    np.testing.assert_allclose(read(save(tmp_path / name, voxels)), means, rtol=1e-6)


def test_scaled_integers_in_any_orientation_give_the_same_series(tmp_path, read):
    voxels, means = bold()
    image = nib.Nifti1Image(voxels, AFFINE).as_reoriented([[2, -1], [0, -1], [1, 1]])
    path = save(tmp_path / "run.nii.gz", image.dataobj, image.affine, dtype=np.int16)
    np.testing.assert_allclose(read(path), means, atol=1e-3)


def test_a_region_that_is_lost_on_the_grid_or_out_of_view_keeps_its_place(tmp_path):
    labels = octants()
    labels[1, 1, 1], labels[10:] = 1, 100
    voxels, _ = bold()
    path = save(tmp_path / "run.nii", voxels[:10:2, ::2, ::2], AFFINE @ np.diag([2, 2, 2, 1]))
    with quality.recording() as record:
        series = extract("bold", path, atlas=phantoms.atlas(tmp_path, labels)).numpy()
    assert np.isnan(series).all(0).tolist() == [True, *[False] * 8, True]
    np.testing.assert_allclose(series[:, 1], voxels[:6:2, :5:2, :4:2].mean((0, 1, 2), float), rtol=1e-6)
    assert record.empty_regions == 2


def test_voxels_outside_the_mask_or_without_a_value_are_left_out(tmp_path, read):
    voxels, _ = bold()
    mask = np.ones(SHAPE)
    mask[:2, :5, :4] = mask[7:, 5:, 4:] = 0
    voxels[mask == 0], voxels[2, :5, :4] = 9000, np.nan
    save(tmp_path / RUN.replace("preproc_bold", "brain_mask"), mask)
    with quality.recording() as record:
        series = read(save(tmp_path / RUN, voxels))
    np.testing.assert_allclose(series[:, 0], voxels[3:6, :5, :4].mean((0, 1, 2), float), rtol=1e-6)
    assert np.isnan(series).all(0).tolist() == [False] * 7 + [True]
    assert any("not denoised" in warning for warning in record.warnings)


def test_memory_does_not_grow_with_the_number_of_volumes(tmp_path):
    atlas, peaks = phantoms.atlas(tmp_path, np.ones((40, 40, 40))), []
    for count in (4, 4, 200):
        path = save(tmp_path / "run.nii.gz", np.ones((40, 40, 40, count), np.float32))
        tracemalloc.start()
        extract("bold", path, atlas=atlas)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2**20


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"denoise": "scrubbing"}, {"strategy": "scrubbing"}),
        ({"denoise": "scrubbing", "max_displacement_mm": 1}, {"strategy": "scrubbing", "fd_threshold": 1}),
        ({"denoise": "compcor"}, {"strategy": "compcor"}),
        ({"global_signal": True, "motion": "basic"}, {"global_signal": "basic", "motion": "basic"}),
        ({"denoise": "scrubbing", "low_pass_hz": 0.4}, {"strategy": "scrubbing", "filters": {"low_pass": 0.4}}),
    ],
)
def test_cleaning_matches_nilearn_at_the_true_repetition_time(tmp_path, read, settings, options):
    voxels, means = bold()
    path = fmriprep(tmp_path, voxels, confounds())
    np.testing.assert_allclose(read(path, **settings), by_nilearn(path, means, **options), atol=1e-4)


def test_ica_aroma_takes_its_own_image(tmp_path, read):
    voxels, means = bold()
    path = fmriprep(tmp_path, voxels, confounds(), RUN.replace("preproc", "smoothAROMAnonaggr"))
    np.testing.assert_allclose(read(path, denoise="ica_aroma"), by_nilearn(path, means, "ica_aroma"), atol=1e-4)
    with pytest.raises(InputError, match="ica_aroma"):
        read(path)


@pytest.mark.parametrize("name", ["test_desc-confounds_regressors.tsv", "test-v21_desc-confounds_timeseries.tsv"])
def test_cleaning_matches_nilearn_on_real_tables(data, tmp_path, read, name):
    """Their 30 rows cannot carry the 24 motion regressors and the rest: nilearn then returns rounding error."""
    voxels, means = bold(30)
    path = save(tmp_path / RUN, voxels, RepetitionTime=0.8)
    shutil.copyfile(data / "fmriprep_confounds" / name, tmp_path / f"sub-01_task-rest_{name.partition('_')[2]}")
    for motion in ("basic", "derivatives"):
        np.testing.assert_allclose(read(path, motion=motion), by_nilearn(path, means, motion=motion), atol=1e-4)
    with pytest.raises(InputError, match=r"too few for \d+ confounds"):
        read(path)


@pytest.mark.parametrize("settings", [{}, {"low_pass_hz": 0.3, "high_pass_hz": 0.02}, {"denoise": "none"}])
def test_a_censored_volume_leaves_no_trace(tmp_path, read, settings):
    (voxels, _), table = bold(), confounds()
    table.loc[[59, 79], "framewise_displacement"] = 0.9
    before = read(fmriprep(tmp_path, voxels, table), censor=True, **settings)
    voxels[..., [0, 1, 20, 40, 59, 79]] = 1e6
    assert len(before) == 74
    np.testing.assert_array_equal(read(fmriprep(tmp_path, voxels, table), censor=True, **settings), before)


def test_motion_coverage_and_a_picture_are_recorded(tmp_path, read):
    with quality.recording() as record:
        read(fmriprep(tmp_path, bold()[0], confounds()), denoise="scrubbing")
    measures = {measure.name: measure.value for measure in record.measures}
    assert measures["Mean framewise displacement"] == pytest.approx((78 * 0.1 + 0.9) / 79)
    assert measures["Censored volumes"] == pytest.approx(5)
    assert measures["Time kept"] == pytest.approx(76 * 0.8)
    assert measures["Atlas coverage"] == 100
    assert record.picture


def test_cleaning_turns_no_constant_region_into_noise(tmp_path, read):
    voxels, _ = bold()
    voxels[octants() == 3] = 1234.5
    with quality.recording() as record:
        matrix = read(fmriprep(tmp_path, voxels, confounds()), connectome="pearson")
    assert not matrix[0, 1:].any()
    assert record.empty_regions == 1


@pytest.mark.parametrize(
    ("column", "cell"), [("csf", np.nan), ("rot_x_derivative1", "oops"), ("std_dvars", np.nan), ("csf", np.inf)]
)
def test_a_later_gap_in_the_confounds_names_its_file_column_and_row(tmp_path, read, column, cell):
    table = confounds().astype(object)
    table.loc[11, column] = cell
    with pytest.raises(InputError, match=rf'confounds_timeseries\.tsv: column "{column}", row 12 '):
        read(fmriprep(tmp_path, bold()[0], table), denoise="scrubbing")


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (confounds(79), {}, "79 rows, but the run has 80"),
        (confounds().drop(columns="rot_z"), {}, "rot_z"),
        (confounds().drop(columns="csf"), {}, "csf"),
        (confounds().assign(framewise_displacement=2.0), {"denoise": "scrubbing"}, "0 of its 80 volumes"),
        (confounds(), {"low_pass_hz": 0.7}, r"under 0\.625 Hz"),
        (confounds(), {"denoise": "compcor", "high_pass_hz": 0.01}, "cosine"),
    ],
)
def test_what_cannot_be_cleaned_is_refused(tmp_path, read, table, settings, message):
    with pytest.raises(InputError, match=message):
        read(fmriprep(tmp_path, bold()[0], table), **settings)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sub-01/func/sub-01_task-rest_bold.nii.gz", "raw BOLD.*fMRIPrep"),
        ("sub-01_task-rest_space-T1w_desc-preproc_bold.nii.gz", "own space"),
        ("sub-01_task-rest_space-fsLR_bold.dtseries.nii", "surface"),
    ],
)
def test_a_run_that_is_not_in_a_standard_space_is_refused(tmp_path, read, name, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / name, bold()[0]))


def test_a_run_needs_an_atlas_that_it_covers_and_more_than_one_volume(tmp_path, read):
    voxels, _ = bold()
    with pytest.raises(InputError, match="needs an atlas"):
        extract("bold", save(tmp_path / "run.nii", voxels))
    with pytest.raises(InputError, match="only 0% of the atlas"):
        read(save(tmp_path / "run.nii", voxels, nib.affines.from_matvec(np.eye(3), [400, 0, 0])))
    with pytest.raises(InputError, match="has 1 volume, "):
        read(save(tmp_path / "run.nii", voxels[..., 0]))


@pytest.mark.parametrize("denoised", [False, True])
@pytest.mark.parametrize("tilt", ["none", "in the header", "in the voxels"])
def test_a_run_with_no_space_in_its_name_is_registered_unless_it_lies_in_place(tmp_path, tilt, denoised):
    head = brain(5.0)
    head.atlas.write(atlas := tmp_path / "atlas.nii.gz")
    voxels, affine = head.bold(np.random.default_rng(0), 0)[..., :20], head.affine
    if denoised:
        voxels = (voxels - voxels.mean(3, keepdims=True)) * (voxels.mean(3, keepdims=True) > 0.3 * voxels.max())
    expected = extract("bold", save(tmp_path / "run.nii", voxels, affine), atlas=atlas, register=False).numpy()
    move = nib.affines.from_matvec(Rotation.from_euler("x", 15, degrees=True).as_matrix(), [3, -4, 5])
    if tilt == "in the header":
        affine = move @ affine
    elif tilt == "in the voxels":
        matrix = np.linalg.inv(move @ affine) @ affine
        voxels = np.stack(
            [ndimage.affine_transform(volume, matrix, order=1) for volume in np.moveaxis(voxels, 3, 0)], 3
        )
    found = extract("bold", save(tmp_path / "run.nii", voxels, affine), atlas=atlas).numpy()
    assert np.diagonal(np.corrcoef(found.T, expected.T), len(found.T)).min() > (0.9999 if tilt == "none" else 0.95)


def test_the_methods_name_only_the_cleaning_that_was_applied(tmp_path, read):
    np.save(tmp_path / "a.npy", bold()[1])
    with quality.recording() as table:
        read(tmp_path / "a.npy", denoise="scrubbing")
    with quality.recording() as image:
        read(fmriprep(tmp_path, bold()[0], confounds()), denoise="scrubbing")
    methods = Bold(denoise="scrubbing").methods
    assert methods([table]) == (
        "Regional BOLD time series had been extracted beforehand. No confounds were regressed out in this analysis."
    )
    assert "0.5 mm" in methods([image]) and "24 head-motion terms" in methods([image])
    assert "a linear trend (1 of 2 visits)" in methods([table, image])


def test_a_scan_and_an_atlas_in_different_spaces_are_both_named(tmp_path):
    atlas = save(tmp_path / "atlas_space-MNI152NLin6Asym.nii.gz", octants(), dtype=np.int16)
    with pytest.raises(InputError, match=r"MNI152NLin2009cAsym.*MNI152NLin6Asym"):
        extract("bold", save(tmp_path / RUN, bold()[0]), atlas=atlas)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "huge"])
@pytest.mark.parametrize("modality", ["bold", "asl"])
def test_a_damaged_series_is_refused(tmp_path, modality, damage):
    path = phantoms.asl(tmp_path) if modality == "asl" else save(tmp_path / "run.nii.gz", bold()[0])
    whole, plain = path.read_bytes(), gzip.decompress(path.read_bytes())
    path.write_bytes(
        {
            "empty": b"",
            "cut": whole[: len(whole) * 3 // 4],
            "flipped": whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:],
            "huge": gzip.compress(plain[:42] + np.array([30000] * 4, "<i2").tobytes() + plain[50:]),
        }[damage]
    )
    with pytest.raises(InputError, match=r"empty|truncated|damaged|limit"):
        extract(modality, path, atlas=phantoms.atlas(tmp_path))


def test_a_visits_runs_are_cleaned_apart_and_joined(tmp_path, read):
    folder, paths, expected = tmp_path / "sub-01" / "func", [], []
    for run in (1, 2):
        voxels, means = bold(seed=run)
        paths.append(fmriprep(folder, voxels, confounds(seed=run), RUN.replace("rest", f"rest_run-{run}")))
        expected.append(by_nilearn(paths[-1], means))
    for source in (paths, folder.parent):
        np.testing.assert_allclose(read(source), np.concatenate(expected), atol=1e-4)
    mask = save(paths[0].with_name(paths[0].name.replace("preproc_bold", "brain_mask")), np.ones(SHAPE))
    assert mask in set(Bold().sources(folder.parent)) == set(folder.iterdir())


def test_a_step_between_runs_correlates_nothing(tmp_path):
    rng = np.random.default_rng(0)
    for run in (0, 1):
        np.save(tmp_path / f"{run}.npy", 500 * run + rng.normal(size=(200, 4)))
    series = pickle.loads(pickle.dumps(Bold().transform()))((tmp_path / "0.npy", tmp_path / "1.npy"))
    assert np.abs(np.corrcoef(series.numpy().T) - np.eye(4)).max() < 0.2


@pytest.mark.parametrize("filled_in", [True, False])
def test_xcpd_series_keep_their_regions_and_lose_their_outliers(tmp_path, filled_in):
    frame, flagged = pd.DataFrame(bold()[1][:, :3], columns=["a", "b", "c"]).assign(b=np.nan), np.arange(80) % 10 == 3
    (frame if filled_in else frame[~flagged]).to_csv(tmp_path / XCPD, sep="\t", index=False, na_rep="n/a")
    outliers = tmp_path / "sub-01_task-rest_outliers.tsv"
    pd.DataFrame({"framewise_displacement": flagged * 1}).to_csv(outliers, sep="\t", index=False)
    series = extract("bold", tmp_path / XCPD)
    np.testing.assert_allclose(series.numpy(), frame[~flagged], rtol=1e-6)
    assert series.meta["names"] == ["a", "b", "c"]
    assert outliers in Bold().sources(tmp_path / XCPD)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a_stat-pearsoncorrelation_relmat.tsv", "Node\ta\na\t1\n", "modality: matrix"),
        ("a.csv", "1,.2,.3\n.2,1,.4\n.3,.4,1\n", "modality: matrix"),
        ("a.csv", "a,b\n1.5,2\n3,n/a\n4,1\n2,2\n", r'row 2 \(line 3\), column 2 \("b"\)'),
        ("a.csv", "1.5,2,3\n", "needs a time series"),
    ],
)
def test_a_table_that_is_no_whole_series_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        extract("bold", tmp_path / name)


def test_abide_text_files_are_read_as_they_are(data):
    path = data / "abide/original/NYU_0050952_rois_cc200.1D"
    np.testing.assert_allclose(extract("bold", path).numpy(), np.loadtxt(path), rtol=1e-6)


def test_each_visit_gets_its_resting_runs_in_one_space_and_resolution(tmp_path):
    name = "d/sub-1/func/sub-1_task-{}_run-{}_space-{}_desc-preproc_bold.nii.gz".format
    spaces = ("MNI152NLin2009cAsym_res-2", "MNI152NLin2009cAsym_res-1", "MNI152NLin6Asym_res-2", "T1w")
    raw = touch(tmp_path, "sub-1/func/sub-1_task-rest_bold.nii.gz", "sub-2/func/sub-2_task-rest_bold.nii.gz")
    files = touch(tmp_path, *(name(task, run, space) for space in spaces for task in ("rest", "nback") for run in "12"))
    xcpd = touch(tmp_path, XCPD, XCPD.replace("4S456", "4S156"), XCPD.replace("mean_timeseries", "coverage_bold"))
    found = {each.subject: each.paths for each in Bold.find(raw + files + xcpd)}
    assert found == {"1": tuple(files[:2]), "01": (xcpd[0],)}
    assert [each.paths for each in Bold.find(raw)] == [(file,) for file in raw]
