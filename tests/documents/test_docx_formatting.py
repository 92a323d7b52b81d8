import pytest
from support.document_factories import make_docx

from scholiast.documents.registry import read_document

STYLES = (
    '<w:style w:styleId="Struck"><w:rPr><w:strike/></w:rPr></w:style>'
    '<w:style w:styleId="Derived"><w:basedOn w:val="Struck"/></w:style>'
    '<w:style w:styleId="Raised"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
)


def make_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def make_field(instruction, result="", form_data=""):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{form_data}</w:ffData></w:fldChar></w:r>'
        + (instruction if instruction.startswith("<") else f"<w:r><w:instrText>{instruction}</w:instrText></w:r>")
        + f'<w:r><w:fldChar w:fldCharType="separate"/></w:r>{make_run(result)}'
        + '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def make_control(properties, content):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def make_math(tag, **arguments):
    children = (f"<{name}>{value if '<' in value else make_run(value)}</{name}>" for name, value in arguments.items())
    return f"<{tag}>{''.join(children)}</{tag}>"


def read_body(body, **parts):
    return read_document(make_docx(body, styles=STYLES, **parts), ".docx")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_run("30", "<w:strike/>") + make_run("45", '<w:strike w:val="false"/>'), "45"),
        (make_run("30", "<w:dstrike/>") + make_run("7", "<w:vanish/>") + make_run("45"), "45"),
        (make_run("not ", '<w:rStyle w:val="Derived"/>') + make_run("allowed"), "allowed"),
        (make_run("kept", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"), "kept"),
        (make_run("10") + make_run("4", '<w:rStyle w:val="Raised"/>'), "10⁴"),
        (make_run("10") + make_run("4", '<w:position w:val="6"/>'), "10⁴"),
        ('<w:r><w:sym w:font="Symbol" w:char="F02D"/><w:t>2</w:t><w:noBreakHyphen/><w:t>3</w:t></w:r>', "−2-3"),
        (make_run("m", '<w:rFonts w:ascii="Symbol"/>') + make_run("L"), "μL"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="0052"/><w:sym w:font="Wingdings" w:char="F06F"/></w:r>', "[x][ ]"),
        (make_field("FORMCHECKBOX", "", '<w:checkBox><w:default w:val="1"/></w:checkBox>'), "[x]"),
        (make_field("FORMCHECKBOX", "", '<w:checkBox><w:default/><w:checked w:val="0"/></w:checkBox>'), "[ ]"),
        (make_field("", "", '<ddList><result val="1"/><listEntry val="A"/><listEntry val="B"/></ddList>'), "B"),
        (make_field(make_field("MERGEFIELD age", "17"), "minor"), "minor"),
        (make_field(r'SYMBOL 177 \f "Symbol"'), "±"),
        (make_run("2") + make_field(r"EQ \f(1,4)"), "2 1/4"),
        (make_control('<checkbox><checked val="1"/></checkbox>', make_run("?")), "[x]"),
        (make_control("<w:showingPlcHdr/>", make_run("30 days")), "[not filled in]"),
        (make_run("2") + f"<oMath>{make_math('f', num='1', den='4')}</oMath>", "2 1/4"),
        (f"<oMath>{make_math('f', num='a+b', den=make_math('rad', e='2x'))}</oMath>", "(a+b)/(√(2x))"),
        (f"<oMath>{make_math('nary', sub='0', sup='n', e=make_math('sSup', e='x', sup='2'))}</oMath>", "∫₀^(n) x²"),
    ],
)
def test_paragraph_is_read_as_displayed(content, expected):
    assert read_body(f"<w:p>{content}</w:p>").text == expected


def test_character_style_inverts_the_strikeout_of_the_paragraph_style():
    runs = make_run("old") + make_run("new", '<w:rStyle w:val="Struck"/>')
    assert read_body(f'<w:p><w:pPr><w:pStyle w:val="Struck"/></w:pPr>{runs}</w:p>').text == "new"


@pytest.mark.parametrize("properties", ['<w:framePr w:dropCap="drop"/>', "<w:rPr><w:del/></w:rPr>"])
def test_drop_cap_and_deleted_paragraph_mark_join_the_next_paragraph(properties):
    body = f"<w:p><w:pPr>{properties}</w:pPr>{make_run('S')}</w:p><w:p>{make_run('eventy')}</w:p>"
    assert read_body(body).text == "Seventy"


def test_notes_have_their_displayed_marks():
    references = (
        '<w:r><w:t>36</w:t><w:endnoteReference w:id="4"/></w:r>'
        '<w:r><w:footnoteReference w:customMarkFollows="1" w:id="4"/><w:t>*</w:t></w:r>'
    )
    document = read_body(
        f"<w:p>{references}</w:p>",
        endnotes=f'<w:endnote w:id="4"><w:p>{make_run("End.")}</w:p></w:endnote>',
        footnotes=f'<w:footnote w:id="4"><w:p>{make_run("*")}{make_run("Foot.")}</w:p></w:footnote>',
    )
    assert document.text == "36[i][*]\n\n[i] End.\n\n[*] Foot."


def test_unknown_symbols_and_embedded_objects_are_reported():
    document = read_body('<w:p><w:r><w:sym w:font="Custom" w:char="F02D"/><w:t>20</w:t><w:object/></w:r></w:p>')
    assert document.text == "\ufffd20 [embedded object]"
    assert len(document.warnings) == 2
