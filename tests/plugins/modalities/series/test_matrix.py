import numpy as np
import pandas as pd
import pymatreader
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from tests.plugins.modalities.series.phantoms import touch
from tests.plugins.modalities.series.writers import cifti, mat5, mat73, netcc

from neurobraid import extract, quality
from neurobraid.errors import InputError, located
from neurobraid_plugins.modalities.matrix import Matrix

NAMES = ["seed_a", "seed_b", "seed_c", "seed_d", "seed_e", "seed_f"]
STACK = np.stack([np.corrcoef(np.random.default_rng(seed).normal(size=(6, 30))) for seed in range(4)])
R = STACK[0]
DIAGONAL = np.eye(6, dtype=bool)
Z = np.arctanh(np.where(DIAGONAL, 0, R))
IDS = ["sub-07", "sub-03", "sub-11", "sub-05"]
either_version = pytest.mark.parametrize("mat", [mat5, mat73])
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def read(path, **settings):
    with quality.recording() as record, located():
        return Matrix(**settings).transform()(path), record


def relmat(folder, matrix, rows=NAMES):
    pd.DataFrame(matrix, rows, NAMES).to_csv(path := folder / "relmat.tsv", sep="\t", na_rep="n/a", index_label="Node")
    return path


def saved(path, array):
    np.save(path, array)
    return path


def test_a_parcel_that_xcpd_left_out_keeps_its_place_and_is_counted(tmp_path):
    stored, expected = R.copy(), R.copy()
    stored[1] = stored[:, 1] = np.nan
    expected[1] = expected[:, 1] = DIAGONAL[1]
    matrix, record = read(relmat(tmp_path, stored))
    np.testing.assert_allclose(matrix, expected, atol=1e-7)
    assert (matrix.meta["names"], record.empty_regions) == (NAMES, 1)
    assert "In 1 of 2, regions with no data" in Matrix().methods([record, read(relmat(tmp_path, R))[1]])


@pytest.mark.parametrize("blank", [0, np.nan])
def test_one_triangle_is_mirrored(tmp_path, blank):
    matrix, record = read(relmat(tmp_path, np.where(np.tri(6, k=-1), blank, R)))
    np.testing.assert_allclose(matrix, R, atol=1e-7)
    assert "mirrored" in Matrix().methods([record])


def test_a_stray_nan_is_refused_with_its_place(tmp_path):
    stored = R.copy()
    stored[1, 2] = np.nan
    with pytest.raises(InputError, match=r'row 2 \(line 3\), column 3 \("seed_c"\) is NaN'):
        read(relmat(tmp_path, stored))


def test_a_wrong_shape_or_order_is_refused(tmp_path):
    with pytest.raises(InputError, match="5 rows and 6 columns"):
        read(relmat(tmp_path, R[:5], NAMES[:5]))
    with pytest.raises(InputError, match='row 1 is "seed_f", but column 1 is "seed_a"'):
        read(relmat(tmp_path, R[::-1], NAMES[::-1]))


@pytest.mark.parametrize(
    ("matrix", "scale"),
    [
        (R, "correlations"),
        (abs(R), "correlations"),
        (np.where(DIAGONAL, np.inf, Z), "Fisher z or the like"),
        (np.arctanh(R.clip(-0.9999, 0.9999)), "Fisher z or the like"),
        (5 * Z, "Fisher z or the like"),
        (Z, None),
        (R - DIAGONAL, None),
        (np.round(900 * abs(Z)), None),
        (np.cov(np.random.default_rng(0).normal(0, 9, (6, 30))), None),
    ],
)
def test_r_and_z_are_told_apart_only_where_the_values_prove_it(tmp_path, matrix, scale):
    found, record = read(saved(tmp_path / "a.npy", matrix))
    np.testing.assert_allclose(found, np.nan_to_num(matrix, posinf=0), rtol=1e-6)
    assert (record.traits.get("scale"), record.concerns) == (scale, 0)


def test_real_cohorts_raise_no_alarm_and_agree_with_numpy(data):
    for cohort, view in (("ms", "fa"), ("ms", "rs"), ("lausanne", "fc"), ("lausanne", "sc"), ("development", "fc")):
        paths = data / cohort / pd.read_csv(data / cohort / "cohort.csv")[view][::4]
        records = [read(path)[1] for path in paths]
        assert len({record.traits.get("scale") for record in records}) == 1
        assert not any(record.concerns for record in records)
    path = data / "ms" / "connectomes" / "sub-0009_fa.csv"
    np.testing.assert_allclose(extract("matrix", path), np.loadtxt(path, delimiter=","), atol=1e-7)


@either_version
@pytest.mark.parametrize("extra", [0, 2])
def test_conn_gives_its_z_among_the_sources(tmp_path, mat, extra):
    z = np.hstack([np.where(DIAGONAL, np.nan, Z), np.ones((6, extra))])
    targets = [*NAMES, "Grey Matter", "Effect of rest"][: 6 + extra]
    path = mat(tmp_path / "resultsROI_Subject014_Condition002.mat", Z=z, names=NAMES, names2=targets, SE=z * 0, DOF=9.0)
    matrix = extract("matrix", path)
    np.testing.assert_allclose(matrix, Z, atol=1e-7)
    assert matrix.meta["names"] == NAMES


@either_version
def test_a_directed_matrix_is_not_transposed(tmp_path, mat):
    directed = np.arange(36.0).reshape(6, 6)
    np.testing.assert_array_equal(read(mat(tmp_path / "a.mat", ROICorrelation=directed))[0], directed)


def test_sparse_matrices_structs_and_npz_files_give_the_same(tmp_path):
    np.savez(tmp_path / "c.npz", fc=R, labels=NAMES)
    mat5(tmp_path / "a.mat", W=sparse.csc_array(R), n=6)
    mat5(tmp_path / "b.mat", result={"fc": R, "tr": 2.0})
    for name in ("a.mat", "b.mat", "c.npz"):
        np.testing.assert_allclose(read(tmp_path / name)[0], R, atol=1e-7)


@either_version
def test_qsiprep_has_its_measure_chosen_by_name_and_never_guessed(tmp_path, mat):
    counts = np.round(900 * abs(Z))
    path = mat(
        tmp_path / "sub-01_space-T1w_desc-preproc_msmtconnectome.mat",
        aal6_radius2_count_connectivity=counts,
        aal6_sift_radius2_count_connectivity=2 * counts,
        aal6_region_labels=NAMES,
        aal6_region_ids=np.arange(6.0),
        other6_radius2_count_connectivity=3 * counts,
        other6_region_labels=NAMES[::-1],
    )
    with pytest.raises(InputError, match=r'3 variables.*"variable".*aal6_radius2_count_connectivity, aal6_sift'):
        read(path)
    with pytest.raises(InputError, match='no square matrix is called "fa"'):
        read(path, variable="fa")
    matrix, _ = read(path, variable="aal6_sift")
    assert (matrix.tolist(), matrix.meta["names"]) == ((2 * counts).tolist(), NAMES)


def test_cifti_and_afni_give_what_their_text_twin_gives(tmp_path):
    afni = netcc(tmp_path / "a_000.netcc", NAMES, CC=R, FZ=Z)
    for path in (cifti(tmp_path / "a.pconn.nii", R, NAMES), afni):
        matrix = extract("matrix", path)
        np.testing.assert_allclose(matrix, extract("matrix", relmat(tmp_path, R)), atol=1e-4)
        assert matrix.meta["names"] == NAMES
    np.testing.assert_allclose(read(afni, variable="FZ")[0], Z, atol=1e-4)
    with pytest.raises(InputError, match="modality: bold"):
        read(cifti(tmp_path / "a.ptseries.nii", R, NAMES, 2.0))
    with pytest.raises(InputError, match="wb_command -cifti-parcellate"):
        read(cifti(tmp_path / "a.dconn.nii", R, NAMES))


STACKS = {
    "people last": lambda folder: mat5(folder / "all.mat", fc=np.moveaxis(STACK, 0, 2), subjects=IDS),
    "people first, 7.3": lambda folder: mat73(folder / "all.mat", fc=STACK, subject_ids=IDS, roi_names=NAMES),
    "cells, numbered": lambda folder: mat73(folder / "all.mat", fc=list(STACK), ids=np.array([7.0, 3, 11, 5])),
    "a list beside it": lambda folder: (
        (folder / "all_subjects.txt").write_text("\r\n".join(["subject", *IDS]), "utf-16")
        and saved(folder / "all.npy", STACK)
    ),
}


@pytest.mark.parametrize("kind", STACKS)
def test_each_person_gets_their_own_matrix_from_a_stack_whatever_the_order_of_the_table(tmp_path, kind):
    path = STACKS[kind](tmp_path)
    found = {int(each.subject): each.paths[0] for each in Matrix.find(sorted(tmp_path.iterdir()))}
    for subject in sorted(IDS):
        own = Matrix().locate(path, subject, "")
        np.testing.assert_allclose(read(own)[0], STACK[IDS.index(subject)], atol=1e-7)
        assert (own, list(Matrix().sources(own))) == (found[int(subject[4:])], [path])
    with pytest.raises(InputError, match="not among the ids"):
        Matrix().locate(path, "sub-04", "")


def test_the_order_of_a_stack_is_never_guessed(tmp_path):
    path = saved(tmp_path / "all.npy", STACK)
    for attempt in (lambda: Matrix().locate(path, "1", ""), lambda: list(Matrix.find([path])), lambda: read(path)):
        with pytest.raises(InputError, match=r"stacks 4 matrices.*all_subjects\.txt"):
            attempt()
    for position in ("0", "5", "x"):
        with pytest.raises(InputError, match="Count from 1"):
            read(tmp_path / f"all.npy#{position}")
    (tmp_path / "all_subjects.txt").write_text("a\nb\nc\n")
    with pytest.raises(InputError, match="3 ids for 4 matrices"):
        Matrix().locate(path, "a", "")
    (tmp_path / "all_subjects.txt").write_text("a_ses-1\nb\na_ses-2\nc\n")
    assert Matrix().locate(path, "a", "2").name == "all.npy#3"
    with pytest.raises(InputError, match="2 matrices for this id"):
        Matrix().locate(path, "a", "")


@pytest.mark.parametrize("axis", [0, 2])
def test_as_many_people_as_regions_are_told_apart_by_symmetry(tmp_path, axis):
    saved(tmp_path / "all.npy", np.moveaxis(STACK[:, :4, :4], 0, axis))
    np.testing.assert_allclose(read(tmp_path / "all.npy#3")[0], STACK[2, :4, :4], atol=1e-7)


def test_a_stack_is_read_once_for_everyone_and_again_when_it_changes(tmp_path, monkeypatch):
    reads, read_mat = [], pymatreader.read_mat
    monkeypatch.setattr(pymatreader, "read_mat", lambda path: reads.append(path) or read_mat(path))
    path = mat5(tmp_path / "resultsROI_Condition001.mat", Z=np.moveaxis(STACK, 0, 2), names=NAMES)
    found = list(Matrix.find([path]))
    assert [each.subject for each in found] == ["Subject001", "Subject002", "Subject003", "Subject004"]
    np.testing.assert_allclose([read(each.paths[0])[0].numpy() for each in found], STACK, atol=1e-7)
    assert len(reads) == 1
    mat5(path, Z=np.moveaxis(STACK[:1:-1], 0, 2), names=NAMES)
    np.testing.assert_allclose(read(found[0].paths[0])[0], STACK[3], atol=1e-7)


XCPD = "sub-01_ses-a_task-rest_{}_stat-pearsoncorrelation_relmat.tsv".format


@pytest.mark.parametrize(
    ("owner", "wanted", "others"),
    [
        (("01", "a"), XCPD("seg-4S456Parcels"), [XCPD("run-1_seg-4S456Parcels"), XCPD("seg-Gordon")]),
        (("01", "a"), XCPD("seg-Gordon"), [XCPD("seg-Gordon").replace("_relmat", "_desc-300volumes_relmat")]),
        (("01", "a"), XCPD("seg-Gordon"), [XCPD("seg-Gordon").replace("relmat.tsv", "boldmap.pconn.nii")]),
        (("01", "a"), XCPD("atlas-Schaefer417"), [XCPD("atlas-Glasser"), XCPD("atlas-Schaefer1017")]),
        (("P9", ""), "ROICorrelation_P9.mat", ["ROICorrelation_P9.txt", "ROICorrelation_FisherZ_P9.mat"]),
        (("Subject014", ""), "resultsROI_Subject014_Condition001.mat", ["resultsROI_Condition001.mat"]),
        (("s17", ""), "s17/corr_000.netcc", ["s17/corr_000.netts"]),
        (("01", ""), "sub-01_space-T1w_connectivity.mat", ["sub-01_from-T1w_xfm.mat"]),
    ],
)
def test_one_matrix_is_found_for_a_visit(tmp_path, owner, wanted, others):
    found = Matrix.find(touch(tmp_path, *others, wanted))
    assert [(each.subject, each.visit, each.paths) for each in found] == [(*owner, (tmp_path / wanted,))]


WRITERS = {
    "a.mat": lambda path: mat5(path, Z=Z, names=NAMES),
    "b.mat": lambda path: mat73(path, fc=R),
    "a.pconn.nii": lambda path: cifti(path, R, NAMES),
    "a.netcc": lambda path: netcc(path, NAMES, CC=R, FZ=Z),
    "a.npy": lambda path: saved(path, R),
}


@quick
@given(st.sampled_from(list(WRITERS)), st.floats(0, 0.99), st.binary(max_size=3), st.booleans())
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path_factory, name, place, noise, cut):
    path = WRITERS[name](tmp_path_factory.mktemp("damaged") / name)
    whole = path.read_bytes()
    at = int(place * len(whole))
    path.write_bytes(whole[:at] if cut else whole[:at] + noise + whole[at + len(noise) :])
    try:
        matrix = read(path)[0].numpy()
    except InputError as error:
        assert len(error.lines) == 1
    else:
        assert matrix.shape == (6, 6)
        assert not cut or np.allclose(matrix, R, atol=1e-3)
