from support.document_factories import list_block_texts, make_zip

from scholiast.documents.registry import read_document


def make_relationships(**targets):
    items = (f'<Relationship Id="{kind}" Type="x/{kind}" Target="{target}"/>' for kind, target in targets.items())
    return f"<Relationships>{''.join(items)}</Relationships>"


def make_paragraph(text, properties=""):
    return f"<p><pPr>{properties}</pPr>{text if '<' in text else f'<r><t>{text}</t></r>'}</p>"


def make_shape(*paragraphs, placeholder=""):
    return f"<sp><nvSpPr><nvPr>{placeholder}</nvPr></nvSpPr><txBody>{''.join(paragraphs)}</txBody></sp>"


def make_frame(content):
    return f"<graphicFrame><graphic><graphicData>{content}</graphicData></graphic></graphicFrame>"


def make_slide(*shapes, attributes=""):
    return f"<sld {attributes}><cSld><spTree>{''.join(shapes)}</spTree></cSld></sld>"


def read_slides(*slides, **related_parts):
    """The slides are stored in reverse order. Each is related to all `related_parts`, whose names are their types."""
    names = [f"slide{number}" for number in range(len(slides), 0, -1)]
    references = "".join(f'<sldId r:id="{name}" id="256"/>' for name in names)
    members = {
        "ppt/presentation.xml": f'<presentation xmlns:r="r"><sldIdLst>{references}</sldIdLst></presentation>',
        "ppt/_rels/presentation.xml.rels": make_relationships(**{name: f"slides/{name}.xml" for name in names}),
    }
    relationships = make_relationships(**{kind: f"../{kind}.xml" for kind in related_parts})
    for name, slide in zip(names, slides, strict=True):
        members |= {f"ppt/slides/{name}.xml": slide, f"ppt/slides/_rels/{name}.xml.rels": relationships}
    members |= {f"ppt/{kind}.xml": content for kind, content in related_parts.items()}
    return read_document(make_zip(members), ".pptx")


def test_blocks_are_located_by_slide_and_notes():
    title = make_shape(make_paragraph("Budget"), placeholder='<ph type="title"/>')
    slide_number = make_shape(make_paragraph("1"), placeholder='<ph type="sldNum"/>')
    document = read_slides(
        make_slide(f"<grpSp>{make_shape(make_paragraph('Total'))}</grpSp>", title),
        make_slide(make_shape(make_paragraph("Draft")), attributes='show="0"'),
        notesSlide=make_slide(make_shape(make_paragraph("Pause.")), slide_number),
    )
    blocks = [block for block in document.blocks if block.end > block.start]
    assert [(document.text[block.start : block.end], block.page, block.locator) for block in blocks] == [
        ("# Budget", 1, "slide 1"),
        ("Total", 1, "slide 1"),
        ("Pause.", 1, "slide 1, notes"),
        ("Draft", 2, "hidden slide 2"),
        ("Pause.", 2, "hidden slide 2, notes"),
    ]


def test_runs_and_numbers_are_read_as_displayed():
    runs = (
        '<r><rPr strike="sngStrike"/><t>30</t></r><r><rPr><sym typeface="Symbol"/></rPr><t>\uf0b3 max 10</t></r>'
        '<r><rPr baseline="30000"/><t>4</t></r>'
    )
    inherited_style = '<lstStyle><lvl1pPr><buAutoNum type="alphaLcParenR" startAt="3"/></lvl1pPr></lstStyle>'
    paragraphs = (make_paragraph(runs), make_paragraph("Next"), make_paragraph("Plain", "<buNone/>"))
    document = read_slides(
        make_slide(make_shape(*paragraphs, placeholder='<ph idx="1"/>')),
        slideLayout=make_slide(make_shape(inherited_style, make_paragraph("Prompt"), placeholder='<ph idx="1"/>')),
    )
    assert list_block_texts(document) == ["c) ≥ max 10⁴", "d) Next", "Plain"]


def test_merged_cell_is_repeated_under_each_header():
    def make_cell(text, attributes=""):
        return f"<tc {attributes}><txBody>{make_paragraph(text)}</txBody></tc>"

    header = make_cell("Pool") + make_cell("Sat") + make_cell("Sun")
    row = make_cell("Lap") + make_cell("8", 'gridSpan="2"') + make_cell("stale", 'hMerge="1"')
    document = read_slides(make_slide(make_frame(f"<tbl><tr>{header}</tr><tr>{row}</tr></tbl>")))
    assert document.text == "| Pool | Sat | Sun |\n| Lap | 8 | 8 |"


def test_chart_values_are_formatted_and_keep_their_categories():
    series = (
        "<ser><tx><v>Share</v></tx>"
        '<cat><strRef><pt idx="0"><v>North</v></pt><pt idx="1"><v>South</v></pt></strRef></cat>'
        '<val><numRef><formatCode>0%</formatCode><pt idx="1"><v>0.25</v></pt></numRef></val></ser>'
    )
    title = f"<title><tx>{make_paragraph('Sales')}</tx></title>"
    chart = f"<chartSpace><chart>{title}<plotArea><barChart>{series}</barChart></plotArea></chart></chartSpace>"
    document = read_slides(make_slide(make_frame('<chart id="chart"/>')), chart=chart)
    assert document.text == "Chart: Sales\n\n| Category | Share |\n| North |  |\n| South | 25% |"


def test_slide_with_only_a_picture_is_reported():
    document = read_slides(make_slide(make_shape(make_paragraph("Text")), "<pic/>"), make_slide("<pic/>"))
    assert document.warnings == ("Slides whose content is a picture were not read: 2.",)
