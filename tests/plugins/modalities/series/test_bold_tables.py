"""Regional series in the layouts and formats of other toolboxes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from tests.plugins.modalities.series.phantoms import touch
from tests.plugins.modalities.series.writers import cifti, mat5, mat73, roistats

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid_plugins.modalities.bold import Bold

NOISE = np.random.default_rng(0).normal(size=(60, 6)).round(4)
NAMES = ["left_insula", "right_insula", "left_cuneus", "right_cuneus", "T", "vermis"]
FRAME = pd.DataFrame(NOISE, columns=NAMES)
COUNTED = [f"ROI_{number}" for number in range(1, 7)]
TIMES = [f"t{number}" for number in range(60)]


def read(path, **settings):
    with quality.recording() as record:
        return extract("bold", path, **settings), record


def csv(folder, frame, **options):
    frame.to_csv(folder / "a.csv", **options)
    return folder / "a.csv"


@pytest.mark.parametrize(
    ("frame", "options", "names"),
    [
        (FRAME.T, {"header": False}, NAMES),
        (FRAME.T, {}, NAMES),
        (FRAME.T, {"header": TIMES, "index_label": "region", "sep": "\t"}, NAMES),
        (FRAME.T, {"header": [f"V{number}" for number in range(60)], "sep": ";", "decimal": ","}, NAMES),
        (FRAME.T.set_axis(0.72 * np.arange(60), axis=1), {"index_label": "region"}, NAMES),
        (FRAME.T.set_axis(COUNTED), {"header": False}, COUNTED),
        (FRAME.T.set_axis([2001, 2002, 2101, 2102, 41, 42]), {"index_label": "ROI"}, None),
        (FRAME.T.reset_index(), {"header": False}, NAMES),
        (FRAME.T, {"header": TIMES, "index": False}, []),
        (FRAME.set_axis(TIMES), {"header": False}, []),
        (FRAME.set_axis([f"vol{number:04}.nii" for number in range(60)]), {}, NAMES),
    ],
)
def test_names_say_which_way_time_runs(tmp_path, frame, options, names):
    series, record = read(csv(tmp_path, frame, **options))
    np.testing.assert_allclose(series, NOISE, atol=1e-6)
    assert names in (None, series.meta["names"])
    assert not record.warnings


@pytest.mark.parametrize(
    "extra",
    [
        {"time_sec": 0.72 * np.arange(60)},
        {"Time (ms)": np.tile(2000 * np.arange(30), 2), "run": np.repeat([1, 2], 30)},
        {"TR": np.cumsum(np.random.default_rng(0).integers(1, 4, 60))},
        {"Zeit": (0.735 * np.arange(60)).round(2)},
        {"subject": 17, "frame_index": np.arange(60)},
    ],
)
@pytest.mark.parametrize("first", [True, False])
def test_a_column_that_counts_is_no_region(tmp_path, extra, first):
    frame = FRAME.assign(**extra)
    series, _ = read(csv(tmp_path, frame[[*extra, *NAMES]] if first else frame, index=False))
    np.testing.assert_allclose(series, NOISE, atol=1e-6)
    assert series.meta["names"] == NAMES


@pytest.mark.parametrize("transposed", [False, True])
def test_a_clock_with_no_name_is_no_region_either(tmp_path, transposed):
    values = np.column_stack([2.5 * np.arange(60), NOISE])
    np.save(tmp_path / "a.npy", values.T if transposed else values)
    np.testing.assert_allclose(read(tmp_path / "a.npy")[0], NOISE, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"brick": "{}"}, {"brick": "{0}[#{0}]"}, {"statistics": ("Mean", "NZcount", "Sigma")}]
)
def test_3droistats_gives_its_means(tmp_path, options):
    np.testing.assert_allclose(read(roistats(tmp_path / "a.1D", NOISE, **options))[0], NOISE, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "start"),
    [
        ("#File\tSub-brick\n#", "#errts\t{}[?]\n "),
        ("name\t", "errts_{}[?]\t"),
        ("name", "errts_{}[?]\t"),
        ("name", "e{}"),
    ],
)
def test_so_do_its_layouts_for_1d_files_and_for_r(tmp_path, header, start):
    lines = [[header, *(f"Mean_{region}  " for region in range(1, 7))]]
    lines += [[start.format(volume), *map(str, row)] for volume, row in enumerate(NOISE)]
    (tmp_path / "a.1D").write_text("".join("\t".join(line) + "\n" for line in lines))
    np.testing.assert_allclose(read(tmp_path / "a.1D")[0], NOISE, atol=1e-6)


@pytest.mark.parametrize("unit", [" L", "%", " a.u."])
def test_a_region_with_a_unit_in_every_cell_is_not_taken_for_names(tmp_path, unit):
    frame = FRAME.assign(left_insula=[f"{value}{unit}" for value in NOISE[:, 0]])
    with pytest.raises(InputError, match=r"line 2 has .* Remove the unit"):
        read(csv(tmp_path, frame, index=False))


def test_times_with_a_unit_are_an_index(tmp_path):
    frame = FRAME.set_axis([f"{0.8 * volume:.1f} s" for volume in range(60)])
    np.testing.assert_allclose(read(csv(tmp_path, frame))[0], NOISE, atol=1e-6)


@pytest.mark.parametrize("labels", [None, [1, 2, 3, 4, 5, 6], [3, 8, 20, 21, 47, 90]])
def test_netts_has_a_row_for_each_region(tmp_path, labels):
    FRAME.T.set_axis(labels or NAMES).to_csv(tmp_path / "a.netts", sep="\t", header=False, index=bool(labels))
    series, record = read(tmp_path / "a.netts")
    np.testing.assert_allclose(series, NOISE, atol=1e-6)
    assert (series.meta["names"], record.warnings) == (list(map(str, labels or [])), [])


@pytest.mark.parametrize("shape", [(40, 90), (150, 30), (150, 8)])
@pytest.mark.parametrize("kind", ["filtered", "raw", "centred"])
def test_bare_numbers_show_which_way_time_runs(tmp_path, shape, kind):
    random = np.random.default_rng(0)
    noise = random.normal(size=shape) + random.normal(size=(shape[0], 1))
    values = {
        "filtered": ndimage.gaussian_filter1d(noise, 1.5, axis=0),
        "raw": noise + random.uniform(500, 900, shape[1]),
        "centred": noise - noise.mean(0),
    }[kind]
    for stored in (values, values.T):
        np.save(tmp_path / "a.npy", stored)
        series, record = read(tmp_path / "a.npy")
        np.testing.assert_allclose(series, values, rtol=1e-6)
        assert not record.warnings


def test_where_they_do_not_the_setting_is_named_and_settles_it(tmp_path):
    np.save(tmp_path / "a.npy", NOISE.T)
    assert '"time_axis"' in read(tmp_path / "a.npy")[1].warnings[0]
    for time_axis, expected in (("columns", NOISE), ("rows", NOISE.T)):
        series, record = read(tmp_path / "a.npy", time_axis=time_axis)
        np.testing.assert_allclose(series, expected, atol=1e-6)
        assert not record.warnings


def test_networks_of_neighbouring_regions_are_not_taken_for_time(tmp_path):
    random = np.random.default_rng(0)
    values = 3 * random.normal(size=(120, 4)).repeat(15, 1) + random.normal(size=(120, 60))
    np.save(tmp_path / "a.npy", values)
    series, record = read(tmp_path / "a.npy")
    assert (series.shape, record.warnings) == ((120, 60), [])


def test_real_series_are_read_alike_both_ways_round(data, tmp_path):
    for path in sorted((data / "abide/timeseries").iterdir())[::26]:
        values = np.load(path)
        np.save(tmp_path / "a.npy", values.T)
        for stored in (path, tmp_path / "a.npy"):
            np.testing.assert_array_equal(read(stored)[0], values)


def test_ptseries_gives_its_parcels_and_its_repetition_time(tmp_path):
    series, record = read(cifti(tmp_path / "a.ptseries.nii", NOISE, NAMES, 0.8))
    np.testing.assert_allclose(series, NOISE, atol=1e-6)
    assert (series.meta["names"], record.measures[0].value) == (NAMES, pytest.approx(48))


@pytest.mark.parametrize("mat", [mat5, mat73])
def test_dpabi_and_conn_give_their_regions(tmp_path, mat):
    np.testing.assert_allclose(read(mat(tmp_path / "ROISignals_1.mat", ROISignals=NOISE))[0], NOISE, atol=1e-6)
    np.testing.assert_allclose(read(mat(tmp_path / "a.mat", ts=NOISE.T, labels=NAMES))[0], NOISE, atol=1e-6)
    weights = (np.arange(60) >= 10) * 1.0
    path = mat(
        tmp_path / "ROI_Subject001_Condition001.mat",
        data=[NOISE[:, :1], NOISE[:, :5], NOISE[:, :5], *NOISE.T[:, :, None]],
        names=["Grey Matter", "White Matter", "CSF", *NAMES],
        conditionweights=[weights[:, None], weights[:, None]],
    )
    series, _ = read(path)
    np.testing.assert_allclose(series, NOISE[10:], atol=1e-6)
    assert series.meta["names"] == NAMES


XCPD = "sub-01_task-rest{}_space-fsLR_atlas-{}_timeseries.tsv".format


@pytest.mark.parametrize("runs", [("_run-1", "_run-2"), ("_dir-AP_run-1", "_dir-PA_run-1"), ("_run-1",)])
def test_xcpd_runs_are_not_read_again_through_their_concatenation(tmp_path, runs):
    for run in runs:
        FRAME.to_csv(tmp_path / XCPD(run, "Gordon"), sep="\t", index=False)
    pd.concat([FRAME] * len(runs)).to_csv(tmp_path / XCPD("", "Gordon"), sep="\t", index=False)
    assert len(read(tmp_path)[0]) == len(read(sorted(tmp_path.iterdir()))[0]) == 60 * len(runs)
    assert len(read(tmp_path / XCPD("", "Gordon"))[0]) == 60 * len(runs)


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ([XCPD("", "Schaefer417")], [XCPD("", "Glasser"), XCPD("", "Schaefer1017")]),
        ([XCPD("", "Gordon")], [XCPD("", "Gordon").replace(".tsv", ".ptseries.nii")]),
        ([XCPD("_acq-mb", "Gordon"), XCPD("", "Gordon")], []),
        ([XCPD("", "Gordon").replace(".tsv", ".ptseries.nii")], ["sub-01_task-rest_space-fsLR_bold.dtseries.nii"]),
        (["ROISignals_01.mat"], ["ROISignals_01.txt", "ROICorrelation_01.mat"]),
        (["sub-01/corr_000.netts"], ["sub-01/corr_000.netcc"]),
    ],
)
def test_a_visits_series_are_found_once(tmp_path, wanted, others):
    found = Bold.find(touch(tmp_path, *others, *wanted))
    assert [(each.subject, each.paths) for each in found] == [("01", tuple(tmp_path / name for name in wanted))]


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.lists(st.lists(st.sampled_from(["1", "2", "0.5", "-3e300", "", "time", "roi", "a", "0[?]", "inf"]), max_size=5)),
    st.sampled_from(["a.1D", "a.netts"]),
)
def test_any_table_is_a_series_or_one_line_of_refusal(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("\n".join(map("\t".join, rows)))
    try:
        series, _ = read(path)
    except InputError as error:
        assert len(error.lines) == 1
    else:
        assert len(series.meta["names"]) in (0, series.shape[1])
