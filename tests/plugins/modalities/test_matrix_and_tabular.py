import pickle

import numpy as np
import pandas as pd
import pytest

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid.tables import read_table
from neurobraid_plugins.modalities.matrix import Matrix
from neurobraid_plugins.modalities.tabular import Tabular

R = np.corrcoef(np.random.default_rng(0).normal(size=(4, 30)))
NAMES = ["a", "b", "c", "d"]


def read(folder, matrix, rows=NAMES):
    pd.DataFrame(matrix, rows, NAMES).to_csv(path := folder / "relmat.tsv", sep="\t", na_rep="n/a", index_label="Node")
    with quality.recording() as record:
        return extract("matrix", path), record


def test_a_parcel_that_xcpd_left_out_keeps_its_place_and_is_counted(tmp_path):
    stored, expected = R.copy(), R.copy()
    stored[1] = stored[:, 1] = np.nan
    expected[1] = expected[:, 1] = [0, 1, 0, 0]
    matrix, record = read(tmp_path, stored)
    np.testing.assert_allclose(matrix, expected, atol=1e-7)
    assert (matrix.meta["names"], record.empty_regions) == (NAMES, 1)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_one_triangle_is_mirrored(tmp_path, blank):
    matrix, record = read(tmp_path, np.where(np.tri(4, k=-1), blank, R))
    np.testing.assert_allclose(matrix, R, atol=1e-7)
    assert any("mirrored" in note for note in record.notes)


def test_the_infinite_diagonal_of_fisher_z_becomes_zero(tmp_path):
    matrix, _ = read(tmp_path, np.where(np.eye(4), np.inf, R))
    np.testing.assert_allclose(matrix, R - np.eye(4), atol=1e-7)


def test_a_stray_nan_is_refused_with_its_place(tmp_path):
    stored = R.copy()
    stored[1, 2] = np.nan
    with pytest.raises(InputError, match=r'row 2 \(line 3\), column 3 \("c"\) is NaN'):
        read(tmp_path, stored)


def test_a_wrong_shape_or_order_is_refused(tmp_path):
    with pytest.raises(InputError, match="3 rows and 4 columns"):
        read(tmp_path, R[:3], NAMES[:3])
    with pytest.raises(InputError, match='row 1 is "d", but column 1 is "a"'):
        read(tmp_path, R[::-1], NAMES[::-1])


def test_of_xcpd_matrices_the_usual_atlas_over_all_runs_is_found(tmp_path):
    names = ["run-1_seg-4S456Parcels", "seg-4S456Parcels", "seg-Gordon"]
    files = [tmp_path / f"sub-01_ses-a_task-rest_{name}_stat-pearsoncorrelation_relmat.tsv" for name in names]
    assert [(found.subject, found.visit, found.paths) for found in Matrix.find(files)] == [("01", "a", (files[1],))]


def test_real_matrices_agree_with_numpy(data):
    path = data / "ms" / "connectomes" / "sub-0009_fa.csv"
    np.testing.assert_allclose(extract("matrix", path), np.loadtxt(path, delimiter=","), atol=1e-7)


def test_cells_become_numbers_and_indicators_after_a_trip_through_a_bundle():
    columns = {"age": ["30", "", "41.5", "2"], "sex": ["M", "F", "f", "F"], "scanner": ["2", "1.0", "1", "1"]}
    bound = Tabular.configure({"categorical": "Scanner"}).bind(columns)
    encode = pickle.loads(pickle.dumps(Tabular.configure(bound.model_dump(mode="json")).transform()))
    row = encode({"age": "41.5", "sex": "m", "scanner": "1.0"})
    assert row.meta["names"] == ["age", "sex=F", "sex=M", "scanner=1", "scanner=2"]
    assert row.tolist() == [41.5, 0, 1, 1, 0]
    assert encode({"age": "NA", "sex": "n/a", "scanner": ""}).isnan().all()


def test_a_category_first_seen_at_inference_is_a_gap_and_is_reported():
    encode = Tabular().bind({"site": ["Oslo", "None"]}).transform()
    with quality.recording() as record:
        assert encode({"site": "None"}).tolist() == [1, 0]
        assert encode({"site": "Rome"}).isnan().all()
    assert len(record.warnings) == 1
    assert '"Rome" in column "site"' in record.warnings[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["10", "12 mm", "14"], 'numbers seem to be meant, but it holds "12 mm"'),
        (["<5", "6", "7"], 'holds "<5"'),
        (["1", "2", "inf"], 'holds "inf"'),
        ([f"{size} mm" for size in range(10)] * 5, 'holds "0 mm"'),
        ([f"patient-{number}" for number in range(20)], "identifiers or free text"),
        (["01/02/1960", "01/02/1960"], "dates"),
        (["", "NA"], "no values"),
    ],
)
def test_a_column_that_is_no_feature_is_refused_by_name(cells, message):
    with pytest.raises(InputError, match=f'column "x": .*{message}'):
        Tabular().bind({"x": cells})


def test_text_in_a_numeric_column_is_refused_at_inference_too():
    with pytest.raises(InputError, match=r'column "age".*"old"'):
        Tabular().bind({"age": ["1", "2"]}).transform()({"age": "old"})


def test_a_misspelt_categorical_column_is_refused():
    with pytest.raises(InputError, match='Did you mean "scanner"'):
        Tabular(categorical=("scaner",)).bind({"scanner": ["1", "2"]})


def test_real_clinical_columns_agree_with_pandas(data):
    frame, table = pd.read_csv(path := data / "breast" / "cohort.csv"), read_table(path)
    columns = {name: table.values(name) for name in frame.columns[4:]}
    encode = Tabular().bind(columns).transform()
    rows = [encode(dict(zip(columns, row, strict=True))).tolist() for row in zip(*columns.values(), strict=True)]
    np.testing.assert_allclose(rows, frame.iloc[:, 4:], rtol=1e-6)
