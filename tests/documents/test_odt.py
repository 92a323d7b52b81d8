import pytest
from support.document_factories import make_zip

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

STYLES = """
<styles>
  <style name="Struck" family="text"><text-properties text-line-through-style="solid"/></style>
  <style name="Derived" family="text" parent-style-name="Struck"/>
  <style name="Raised" family="text"><text-properties text-position="33% 58%"/></style>
  <style name="Greek" family="text"><text-properties font-name="Symbol"/></style>
  <outline-style><outline-level-style level="1" num-format="I" num-prefix="Part "/></outline-style>
  <list-style name="Clauses">
    <list-level-style-number level="1" num-format="1" num-suffix="." start-value="4"/>
    <list-level-style-number level="2" num-format="a" display-levels="2"/>
  </list-style>
</styles>
"""


def read_odt(body, members=None):
    content = f"<document-content><body><text>{body}</text></body></document-content>"
    formula = "<math><mfrac><mn>1</mn><mn>4</mn></mfrac></math>"
    defaults = {"content.xml": content, "styles.xml": f"<root>{STYLES}</root>", "Object 1/content.xml": formula}
    return read_document(make_zip(defaults | (members or {})), ".odt")


def make_row(*cells):
    contents = (cell if "<" in cell else f"<table-cell><p>{cell}</p></table-cell>" for cell in cells)
    return f"<table-row>{''.join(contents)}</table-row>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p>is <span style-name="Derived">not </span>due<annotation><p>Sure?</p></annotation></p>', "is due"),
        ('<p>10<span style-name="Raised">4</span><s/><span style-name="Greek">m</span>L</p>', "10⁴ μL"),
        ('<p>2<frame><object href="./Object 1"/></frame> cups</p>', "2 1/4 cups"),
        (
            "<p>36<note><note-citation>1</note-citation><note-body><p>Or so.</p></note-body></note></p>",
            "36[1]\n\n[1] Or so.",
        ),
        ("<p>Body<frame><text-box><p>Box</p></text-box><title>Alt</title></frame></p>", "Body\n\nBox"),
        ('<section display="none"><p>Hidden</p></section><h outline-level="1">Scope</h>', "# Part I Scope"),
        (
            '<tracked-changes><changed-region id="c"><deletion><p>30</p></deletion></changed-region></tracked-changes>'
            '<p><change-start change-id="c"/>30<change-end change-id="c"/>45</p>',
            "45",
        ),
        (
            '<forms><form><checkbox id="c" label="Paid" current-state="checked"/></form></forms>'
            '<p><control control="c"/></p>',
            "[x] Paid",
        ),
        (
            '<list style-name="Clauses"><list-item><p>A</p><list><list-item><p>B</p></list-item></list></list-item>'
            '</list><list style-name="Clauses" continue-numbering="true"><list-item><p>C</p><p>D</p></list-item>'
            '<list-item start-value="9"><p>E</p></list-item></list>',
            "4. A\n\n4.a B\n\n5. C\n\nD\n\n9. E",
        ),
    ],
)
def test_document_is_read_as_displayed(body, expected):
    assert read_odt(body).text == expected


def test_spanned_and_repeated_cells_keep_their_columns():
    rows = (
        make_row("Pool", "Sat", "Sun")
        + make_row("Lap", '<table-cell number-columns-spanned="2"><p>8</p></table-cell><covered-table-cell/>')
        + make_row('<table-cell number-columns-repeated="2"/>', "9")
        + make_row('<table-cell number-rows-spanned="2"><p>Spa</p></table-cell>', "1", "2")
        + make_row("<covered-table-cell/>", "3", "4")
    )
    assert read_odt(f"<table>{rows}</table>").text.splitlines() == [
        "| Pool | Sat | Sun |",
        "| Lap | 8 | 8 |",
        "|  |  | 9 |",
        "| Spa | 1 | 2 |",
        "| Spa | 3 | 4 |",
    ]


def test_encrypted_document_is_rejected():
    manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    with pytest.raises(ScholiastError, match="password"):
        read_odt("", {"META-INF/manifest.xml": manifest})


def test_huge_repeat_count_is_rejected():
    with pytest.raises(ScholiastError, match="repeat"):
        read_odt('<table><table-row number-rows-repeated="999999999"><table-cell/></table-row></table>')
