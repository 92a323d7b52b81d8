from datetime import date, datetime

import pytest
from hypothesis import given, strategies as st

from scholiast.text.dates import find_time_range, parse_time


@pytest.mark.parametrize(
    "text", ["2023-05-08 13:56", "1:56 pm on 8 May, 2023", "May 8, 2023 13:56", "2023/05/08 13:56"]
)
def test_time_is_parsed_in_common_formats(text):
    expected = datetime(2023, 5, 8, 13, 56).timestamp()
    assert parse_time(text) == expected
    assert parse_time(expected * 1000) == expected


@pytest.mark.slow
@given(
    st.dates(date(1980, 1, 1), date(2090, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%B %Y", "in %Y"]),
)
def test_time_range_of_a_query_contains_the_date_in_it(day, date_format):
    start, end = find_time_range(f"what happened {day.strftime(date_format)}?", date.today())
    assert start <= datetime(day.year, day.month, day.day, 12).timestamp() < end


@pytest.mark.filterwarnings("error")
def test_unknown_zone_is_rejected_and_not_parsed_as_local_time():
    for text in ("8 May 2023 13:56 UTC", "8 May 2023 15:56 +0200", "Mon, 8 May 2023 15:56 +0200 (CEST)"):
        assert parse_time(text) == parse_time("2023-05-08T13:56Z")
    with pytest.raises(ValueError, match="the zone XYZ"):
        parse_time("8 May 2023 13:56 XYZ")
