from support.document_factories import list_block_texts, make_docx, make_docx_paragraph

from scholiast.documents.registry import read_document


def make_level(depth, number_format, template, properties=""):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{number_format}"/>'
        f'<w:lvlText w:val="{template}"/>{properties}</w:lvl>'
    )


def make_numbering(levels, override=""):
    return (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        f'<w:num w:numId="2"><w:abstractNumId w:val="0"/>{override}</w:num>'
    )


def list_markers(numbering, *items):
    body = "".join(
        make_docx_paragraph("x", properties=f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>')
        for list_id, depth in items
    )
    document = read_document(make_docx(body, numbering=numbering), ".docx")
    return [text.removesuffix(" x") for text in list_block_texts(document)]


def make_cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{text if '<' in text else make_docx_paragraph(text)}</w:tc>"


def make_table(*rows, column_widths=()):
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in column_widths)
    row_contents = ("".join(cell if "<" in cell else make_cell(cell) for cell in row) for row in rows)
    return f"<w:tbl><w:tblGrid>{grid}</w:tblGrid>{''.join(f'<w:tr>{row}</w:tr>' for row in row_contents)}</w:tbl>"


def read_body(body, **parts):
    return read_document(make_docx(body, **parts), ".docx")


def test_levels_use_their_templates_formats_and_restarts():
    levels = (
        make_level(0, "upperRoman", "Article %1")
        + make_level(1, "decimal", "%1.%2", "<w:isLgl/>")
        + make_level(2, "lowerLetter", "(%3)", '<w:lvlRestart w:val="1"/>')
    )
    markers = list_markers(make_numbering(levels), *((1, depth) for depth in (0, 1, 2, 1, 2, 0, 1, 2)))
    assert markers == ["Article I", "1.1", "(a)", "1.2", "(b)", "Article II", "2.1", "(a)"]


def test_list_instance_continues_its_definition_unless_it_overrides_the_start():
    level = make_level(0, "decimal", "%1.")
    override = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="11"/></w:lvlOverride>'
    assert list_markers(make_numbering(level), (1, 0), (2, 0), (2, 0)) == ["1.", "2.", "3."]
    assert list_markers(make_numbering(level, override), (1, 0), (2, 0), (2, 0)) == ["1.", "11.", "12."]


def test_heading_is_numbered_through_its_style():
    levels = make_level(0, "decimal", "%1") + make_level(1, "decimal", "%1.%2", '<w:pStyle w:val="H"/>')
    style = '<style styleId="H"><name val="heading 2"/><pPr><numPr><numId val="1"/></numPr></pPr></style>'
    document = read_body(make_docx_paragraph("Scope", "H"), styles=style, numbering=make_numbering(levels))
    assert document.text == "## 1.1 Scope"


def test_values_stay_under_their_headers():
    table = make_table(
        [make_cell("Cabin", '<w:vMerge w:val="restart"/>'), make_cell("Winter", '<w:gridSpan w:val="2"/>')],
        [make_cell("", "<w:vMerge/>"), "Weekday", "Weekend"],
        ["Heron", make_cell("52", '<w:hMerge w:val="restart"/>'), make_cell("", "<w:hMerge/>")],
        ['<w:trPr><w:gridBefore w:val="1"/></w:trPr>', "61", "77"],
    )
    assert read_body(table).text.splitlines() == [
        "| Cabin | Winter / Weekday | Winter / Weekend |",
        "| Heron | 52 | 52 |",
        "|  | 61 | 77 |",
    ]


def test_misaligned_border_is_not_a_merge():
    span = '<w:gridSpan w:val="2"/>'
    table = make_table([make_cell("Stock", span), "Price"], ["14", make_cell("62", span)], column_widths=(900, 30, 900))
    assert read_body(table).text == "| Stock | Price |\n| 14 | 62 |"


def test_nested_table_follows_its_row_label():
    table = make_table(["Item", "Prices"], ["Shirt", make_cell(make_table(["Size", "Cost"], ["M", "9"]))])
    assert list_block_texts(read_body(table))[1:] == ["Shirt:", "| Size | Cost |\n| M | 9 |"]


def test_text_box_is_read_once():
    box = f"<w:drawing><w:txbxContent>{make_docx_paragraph('Boxed')}</w:txbxContent></w:drawing>"
    run = f"<w:r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></w:r>"
    assert read_body(f"<w:p>{run}</w:p>").text == "Boxed"


def test_displayed_footer_is_read_without_its_page_number():
    section = '<w:sectPr><w:footerReference r:id="a"/><w:footerReference w:type="first" r:id="b"/></w:sectPr>'
    document = read_body(
        section,
        links={"a": "footer1.xml", "b": "footer2.xml"},
        footer1='<w:p><w:r><w:t>Revision 7</w:t><w:tab/><w:t>Page </w:t></w:r><w:fldSimple w:instr="PAGE"/></w:p>',
        footer2=make_docx_paragraph("Disabled"),
    )
    assert (document.text, document.blocks[-1].locator) == ("Revision 7", "page footer")
