import re

import pytest
from hypothesis import given, settings, strategies as st
from support.document_factories import list_block_sections, list_block_texts

from scholiast.documents.registry import read_document

COURSES = "Course,Fee,Weeks\nWeaving,90,6\nPottery,140,8\n"


def read_csv(text):
    return read_document(text.encode(), ".csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Report,Tides,Issue 2\nPeriod,2026-03-01,2026-03-31\n\n" + COURSES, "Period | 2026-03-01 | 2026-03-31"),
        ("Report,Tides,Issue 2\nPeriod,2026-03-01,2026-03-31\n" + COURSES, "Course: Pottery | Fee: 140 | Weeks: 8"),
        ("Account,Main\nOwner,Ana\n\n" + COURSES, "Owner: Ana"),
        ("Pipe,Bore,Flow\n,mm,L/min\nMain,84,11\n", "Pipe: Main | Bore (mm): 84 | Flow (L/min): 11"),
        ("Time,Depth,Flow\ns,ft,gpm\n1,84,11\n", "Time (s): 1 | Depth (ft): 84 | Flow (gpm): 11"),
        (
            "Site,2024,,2025,\n,In,Out,In,Out\n\nQuay,1,2,3,4\nMill,5,6,7,9\n",
            "Site: Quay | 2024 / In: 1 | 2024 / Out: 2 | 2025 / In: 3 | 2025 / Out: 4",
        ),
        (
            ",,North,,South\nSite,In,Out,In,Out\nQuay,1,2,3,4\n",
            "Site: Quay | North / In: 1 | North / Out: 2 | South / In: 3 | South / Out: 4",
        ),
        ("Country,2023,2024\nFrance,12,13\n", "Country: France | 2023: 12 | 2024: 13"),
        (COURSES + "\nRoom,Seats,Floor\nLoft,35,3\n", "Room: Loft | Seats: 35 | Floor: 3"),
        (COURSES + "Room,Seats,Floor\nLoft,35,third\n", "Room: Loft | Seats: 35 | Floor: third"),
        ("Sales,2023,2024\nA,1,2\nB,3,4\nCosts,2021,2022\nA,5,6\n", "Costs: A | 2021: 5 | 2022: 6"),
        ("Course,Fee,,Room,Seats\nWeaving,90,,Atrium,120\nFelt,20,,Loft,35\n", "Room: Loft | Seats: 35"),
        ("Item,,2024,,2025\nRent,,100,,120\n", "Item: Rent | 2024: 100 | 2025: 120"),
        (COURSES + "\nFelt,20,1\nDye,30,2\n", "Course: Dye | Fee: 30 | Weeks: 2"),
        (COURSES + "Felt,Closed,Closed\nDye,30,2\n", "Course: Dye | Fee: 30 | Weeks: 2"),
        ("Name,Role\n\nAna,DBA\n\nBo,Dev\n\nCy,Ops\n", "Name: Cy | Role: Ops"),
        ("Name,Role,Site\n\nAna,DBA,Leeds\nBo,Dev,York\n", "Name: Bo | Role: Dev | Site: York"),
        ("Name,Role\n\nAna,DBA\nBo,Dev\n", "Bo: Dev"),
        ("Team,Lead\nWeb,Ana Silva\nApp,Bo Li\n\nOps,Cy Roy\nData,Di Wu\n", "Team: Ops | Lead: Cy Roy"),
        (COURSES + "\nTotal,,14\n", "Course: Total | Weeks: 14"),
        (COURSES + "\nPrepared by,Ana\nVAT,20%\n", "VAT | 20%"),
        (COURSES + "Rows exported,2\n", "Rows exported | 2"),
        ("Tea,1,2\nCake,2,4\n", "Tea | 1 | 2"),
        ("Venue,Town hall\nCapacity,120\nDeposit,£50\nContact,Ana\n", "Deposit: £50"),
        ("Fees, spring\nIn euros, with tax\nItem;Fee\nTea;1,5\nPie;2,5\n", "Item: Pie | Fee: 2,5"),
        ('Town,Code\nHoltsville,="00501"\n', "Town: Holtsville | Code: 00501"),
    ],
)
def test_value_is_under_its_own_column_name_or_none(text, expected):
    document = read_csv(text)
    assert expected in list_block_texts(document)
    assert document.warnings == ()


@pytest.mark.parametrize(
    ("text", "expected", "row_numbers"),
    [
        (COURSES + "Felt,1,200,4\nDye,30,2\n", "Felt | 1 | 200 | 4", "4"),
        (COURSES + "Room,Seats,Floor\nLoft,35,3\n", "Loft | 35 | 3", "4-5"),
        ("Name,Role\nAna,DBA\nBo,Dev\n\nRoom,Floor\nLoft,third\n", "Loft | third", "5-6"),
        ("Team,Lead\nWeb,Ana Silva\nApp,Bo Li\n\nRoom,Floor name\nLoft,Third\n", "Loft | Third", "5-6"),
    ],
)
def test_ambiguous_row_has_no_column_names_and_a_warning(text, expected, row_numbers):
    document = read_csv(text)
    assert expected in list_block_texts(document)
    assert document.warnings[0].endswith(f"without column names: {row_numbers}.")


def test_section_label_is_the_heading_of_its_rows_only():
    document = read_csv("Item,Size,Price\nFruit\nPear,2,3\nGreens\nKale,1,1\n\nTotal,3,4\n")
    assert [heading for heading, _ in list_block_sections(document)] == ["Fruit", "Greens", ""]


def test_locator_counts_empty_rows_and_not_newlines_in_cells():
    document = read_csv('Prices\n\nItem,Price\n"Green\ntea",2\nPie,3\n')
    assert [block.locator for block in document.blocks] == ["row 1", "row 4", "row 5"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(["", "", "Word", "unit", "7", "$5"]), max_size=6), max_size=10))
def test_no_cell_is_lost_in_any_layout(rows):
    letters = "abcdefghij"
    rows = [
        [
            cell and cell + (letters[row] + letters[column] if cell.isalpha() else f"{row}{column}")
            for column, cell in enumerate(cells)
        ]
        for row, cells in enumerate(rows)
    ]
    document = read_csv("\n".join(map(",".join, rows)))
    assert {cell for cells in rows for cell in cells if cell} <= set(re.findall(r"[$\w]+", document.text))
