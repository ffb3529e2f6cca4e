from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurobraid.cohort.dates import read_dates
from neurobraid.errors import InputError

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
ORDERS = {
    "mdy": ["%m/%d/%Y", "%-m/%-d/%y", "%m-%d-%Y %H:%M", "%-m/%-d/%Y %I:%M:%S %p", "%m%d%Y"],
    "dmy": ["%d/%m/%Y", "%d.%m.%y", "%-d.%-m.%Y %H:%M:%S"],
    "ymd": ["%y-%m-%d"],
}
CLEAR = ["%Y-%m-%d", "%Y%m%d", "%Y/%-m/%-d", "%Y-%m-%dT%H:%M:%S+01:00", "%Y%m%d%H%M%S", "%Y-%m-%d %H:%M:%S.0"]
CLEAR += ["%d-%b-%y", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%B %-d, %Y", "%A, %-d %B %Y", "%b-%d-%Y", "%Y-%b-%d"]
days = st.lists(st.dates(date(1990, 1, 1), date(2025, 12, 31)), min_size=1, max_size=4)


@quick
@given(days, st.sampled_from(CLEAR))
def test_a_spelling_that_shows_its_order_is_always_read(days, spelling):
    assert read_dates([*(day.strftime(spelling) for day in days), "", "n/a", "-4"]) == [*days, None, None, None]


@quick
@given(days, st.sampled_from([(order, spelling) for order, spellings in ORDERS.items() for spelling in spellings]))
def test_any_other_is_read_rightly_or_asked_about(days, how):
    order, spelling = how
    cells = [day.strftime(spelling) for day in days]
    assert read_dates(cells, order) == days
    try:
        assert read_dates(cells) == days
    except InputError as error:
        assert "--date-order" in str(error)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["4/09/2015", "4/27/2016"], date(2015, 4, 9)),
        (["4/09/2015", "27/4/2016"], date(2015, 9, 4)),
        (["4/9/15", "4/27/16"], date(2015, 4, 9)),
        (["3/3/2015"], date(2015, 3, 3)),
        (["3rd Sept 2015"], date(2015, 9, 3)),
        (["42103"], date(2015, 4, 9)),
        (["02/2011"], date(2011, 2, 15)),
        (["Feb-11"], date(2011, 2, 15)),
    ],
)
def test_a_column_shows_its_own_order(cells, first):
    assert read_dates(cells)[0] == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["4/09/2015"], r"9 April 2015 \(--date-order mdy\) or 4 September 2015 \(--date-order dmy\)"),
        (["4/27/2016", "27/4/2016"], '"27/4/2016" has its day and month in another order'),
        (["2015-09-04", "4/27/2016"], "Excel seems to have converted only some"),
        (["2015-02-30"], "not a date"),
        (["soon"], "not a date"),
    ],
)
def test_an_unclear_column_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read_dates(cells)


@quick
@given(st.lists(st.lists(st.sampled_from(["0", "1", "12", "31", "2015", "٣", "²", *"/-. :T", "may"])).map("".join)))
def test_any_cells_give_dates_or_one_line(cells):
    try:
        assert len(read_dates(cells)) == len(cells)
    except InputError as error:
        assert len(error.lines) == 1
