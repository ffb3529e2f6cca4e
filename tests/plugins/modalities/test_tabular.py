import pickle

import numpy as np
import pandas as pd
import pytest
from monai.data import CacheDataset

from neurobraid import quality
from neurobraid.errors import InputError, located
from neurobraid.tables import read_table
from neurobraid_plugins.modalities.tabular import EncodeCellsd, Tabular


def test_cells_become_numbers_and_indicators_after_a_trip_through_a_bundle():
    columns = {"age": ["30", "", "41.5", "2"], "sex": ["M", "F", "f", "F"], "scanner": ["2", "1.0", "1", "1"]}
    bound = Tabular.configure({"categorical": "Scanner"}).bind(columns)
    encode = pickle.loads(pickle.dumps(Tabular.configure(bound.model_dump(mode="json")).transform()))
    row = encode({"age": "41.5", "sex": "m", "scanner": "1.0"})
    assert row.meta["names"] == ["age", "sex=F", "sex=M", "scanner=1", "scanner=2"]
    assert row.tolist() == [41.5, 0, 1, 1, 0]
    assert encode({"age": "NA", "sex": "n/a", "scanner": ""}).isnan().all()


def test_cells_are_encoded_in_anyones_own_data_set():
    encode = pickle.loads(pickle.dumps(EncodeCellsd(keys="clinical", categories={"sex": ["F", "M"]})))
    (visit,) = CacheDataset([{"clinical": {"age": 61.5, "moca": None, "sex": "F"}}], encode, progress=False)
    np.testing.assert_array_equal(visit["clinical"], [61.5, np.nan, 1, 0])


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
    with pytest.raises(InputError, match=r'column "age".*"old"'), located():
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
