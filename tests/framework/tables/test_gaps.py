import numpy as np
import pandas as pd
import pytest

from neurobraid.errors import InputError
from neurobraid.tables import gap_codes, read_table, without_codes

RANDOM = np.random.default_rng(0)
IQ = RANDOM.normal(100, 13, 60).round()
MOCA = RANDOM.integers(18, 31, 60)
Z_SCORES = RANDOM.normal(size=60).round(2)
DEPRESSION = RANDOM.geometric(0.35, 60) - 1
VOLUMES = RANDOM.normal(7000, 1000, 60).round()


def read(numbers, missing=None):
    table = read_table(pd.DataFrame({"x": numbers}))
    table = without_codes(table, gap_codes(table, ["x"], missing))
    return [float(value or "nan") for value in table.values("x")], table.notes


@pytest.mark.parametrize(
    ("real", "code"),
    [(IQ, -9999), (IQ, 999), (IQ, -99), (MOCA, 888), (MOCA, 999.9), (Z_SCORES, -99), (VOLUMES, -9999), ([0, 1], 9999)],
)
def test_an_unmistakable_code_is_a_gap_and_is_noted(real, code):
    values, notes = read([code, *real, code])
    np.testing.assert_array_equal(values, [np.nan, *real, np.nan])
    assert notes == (f'the table, column "x": {code} is read as a gap, in 2 of {len(values)} rows.',)


@pytest.mark.parametrize(
    ("real", "code"),
    [(MOCA, -4), (MOCA, -1), (MOCA, 99), (DEPRESSION, -4), (Z_SCORES, -9), ([0, 1] * 20, 9), (VOLUMES, 999)],
)
def test_a_doubtful_code_is_refused_until_the_study_settles_it(real, code):
    numbers = [*real, code, code]
    with pytest.raises(InputError, match=rf'row {len(real) + 1}, column "x": {code} .*`missing: \[{code}\]`'):
        read(numbers)
    for gap in [code], [str(code)], {"X": [code]}:
        np.testing.assert_array_equal(read(numbers, gap)[0], [*real, np.nan, np.nan])
    for no_gap in [], [-9999], {"x": []}:
        assert read(numbers, no_gap)[0] == numbers


@pytest.mark.parametrize(
    "numbers",
    [
        pytest.param([*RANDOM.normal(-1, 3, 60).round(), -9, -4], id="change"),
        pytest.param([*RANDOM.integers(0, 9, 60), -1, -1, -2], id="mostly gains"),
        pytest.param(-RANDOM.poisson(3, 60), id="decline"),
        pytest.param([*Z_SCORES, -4, -1], id="z"),
        pytest.param([*RANDOM.negative_binomial(0.6, 0.1, 60), 99], id="skewed count"),
        pytest.param([*RANDOM.lognormal(5, 0.6, 60).round(), 999, 999, 999], id="timed"),
        pytest.param([*RANDOM.integers(60, 85, 60), 99], id="age"),
        pytest.param([-1, 1] * 9, id="contrast"),
    ],
)
def test_a_value_that_could_belong_is_never_a_code(numbers):
    assert read(numbers) == (list(numbers), ())


@pytest.mark.parametrize("code", [-1000, -32768, 65535, -2147483648, 1e30, -3.4e38])
def test_a_programs_code_is_a_gap_unless_values_reach_that_far(code):
    np.testing.assert_array_equal(read([code, *MOCA, code])[0], [np.nan, *MOCA, np.nan])
    spread = [code, *(code * np.linspace(-1.1, 1.3, 30))]
    assert not np.isnan(read(spread)[0]).any()


def test_the_advice_spares_another_column_in_which_the_code_is_a_value():
    table = read_table(pd.DataFrame({"moca": [-4, -9999, *MOCA], "z": [-4, 0, *Z_SCORES]}))
    with pytest.raises(InputError, match=r"If it is, add `missing: \{moca: \[-9999, -4\]\}`"):
        gap_codes(table, table.columns)


def test_settling_one_code_leaves_the_unmistakable_ones_gaps():
    np.testing.assert_array_equal(read([-4, -9999, *MOCA], [-4])[0], [np.nan, np.nan, *MOCA])


def test_one_new_person_gets_the_codes_of_training_and_those_it_could_not_have_mistaken():
    cohort = read_table(pd.DataFrame({"iq": IQ, "moca": MOCA, "volume": VOLUMES, "sex": ["F", "refused"] * 30}))
    codes = gap_codes(cohort, cohort.columns, [-4, "Refused"])
    person = read_table(pd.DataFrame({"iq": [9999], "MoCA": [-4.0], "volume": [9999], "sex": ["refused"]}))
    assert without_codes(person, codes).contents == (("",), ("",), ("9999",), ("",))


@pytest.mark.parametrize("cohort", ["abide", "breast", "development", "ixi_thickness", "upenn_gbm"])
def test_real_tables_lose_no_value(data, cohort):
    table = read_table(data / cohort / "cohort.csv")
    assert without_codes(table, gap_codes(table, table.columns)) == table
