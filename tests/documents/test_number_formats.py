import pytest
from hypothesis import given, settings, strategies as st

from scholiast.documents.number_formats.codes import parse_number_format

ACCOUNTING_CODE = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
SCALING_CODE = '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("General", 10.1 - 10, "0.1"),
        ("General", 5012345678900.0, "5012345678900"),
        ("0.0%", 0.075, "7.5%"),
        ('0"%"', 7.0, "7%"),
        ("0.00", 1.005, "1.01"),
        ("0.00", -0.004, "0.00"),
        ("#,##0", -1234567.5, "-1,234,568"),
        ("00000", 501.0, "00501"),
        ("(000) 000-0000", 5551234567.0, "(555) 123-4567"),
        ("#,##0.00\\ [$€-407]", 1234.5, "1,234.50 €"),
        ("USD #,##0", 1200.0, "USD 1,200"),
        ("0.0 m", 3.0, "3.0 m"),
        (ACCOUNTING_CODE, -1234.5, "$(1,234.50)"),
        (ACCOUNTING_CODE, 0.0, "$-"),
        ("0;[Red]0", -20.0, "-20"),
        ("[Red]0;[Red]-0", -20.0, "-20"),
        (SCALING_CODE, 2_450_000.0, "2.5M"),
        (SCALING_CODE, -5.0, "-5"),
        ('"yes";;"no"', 0.0, "no"),
        (";;;", 5.0, ""),
        ("0.00E+00", 0.000123, "1.23E-04"),
        ("##0.0E+0", 999_999.0, "1.0E+6"),
        ("# ?/?", 1.25, "1 1/4"),
        ("# ?/8", 0.5, "4/8"),
        ("@", 12.0, "12"),
        ("dddd d mmmm yyyy", 46082.0, "Sunday 1 March 2026"),
        ("[$-409]m/d/yy h:mm AM/PM;@", 46082.75, "3/1/26 6:00 PM"),
        ("[h]:mm", 1.5208333333, "36:30"),
        ("mm:ss.00", 61.5 / 86400, "01:01.50"),
        ("yyyy-mm-dd", 1e9, "1000000000"),
    ],
)
def test_number_is_formatted_as_displayed(code, value, expected):
    assert parse_number_format(code).format_number(value) == expected


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'0#?.,%/ ;@"\\_[]ymdhs8', "E+", "[h]", "[<5]", "AM/PM", "General"])), st.floats())
def test_any_code_formats_any_number(tokens, value):
    assert isinstance(parse_number_format("".join(tokens)).format_number(value), str)
