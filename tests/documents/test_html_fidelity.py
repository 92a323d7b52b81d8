import pytest
from support.document_factories import list_block_sections

from scholiast.documents.registry import read_document


def extract_text(html):
    return read_document(html.encode(), ".html").text


@pytest.mark.parametrize(
    ("css", "markup"),
    [
        ("", "<s>26</s>"),
        ("", "<span class=line-through>26</span>"),
        ("", "<del><b>2</b>6</del>"),
        ("", "<span style='TEXT-DECORATION-LINE: underline line-through'>26</span>"),
        (".old, .was { text-decoration: line-through red }", "<span class=was>26</span>"),
        ("@media screen { p > i { text-decoration: line-through } }", "<i>26</i>"),
        (".a { text-decoration: line-through !important }", "<i class=a style='text-decoration: none'>26</i>"),
        ("#draft { display: none } i { display: inline }", "<i id=draft>26</i>"),
        ("", "<i style='visibility: hidden'>26</i>"),
        ("", "<i style='font-size: 0px'>26</i>"),
        ("", "<input type=hidden value=26><input placeholder=26><input type=password value=26>"),
    ],
)
def test_struck_out_and_hidden_text_is_omitted(css, markup):
    assert extract_text(f"<style>{css}</style><p>It costs {markup} 19.") == "It costs 19."


@pytest.mark.parametrize(
    ("css", "markup"),
    [
        ("@media print { p { display: none } }", "<p>Kept."),
        ("p { text-decoration: line-through } p.new { text-decoration: none }", "<p class=new>Kept."),
        ("p:hover, p::before, p:unknown { display: none }", "<p>Kept."),
        ("body { display: none }", "<p>Kept."),
        (".collapse:not(.show) { display: none }", "<div class=collapse>Kept.</div>"),
        ("", "<button aria-controls=a></button><div id=a hidden>Kept.</div>"),
        ("", "<div style='font-size: 0'><p style='font-size: 12px'>Kept.</div>"),
    ],
)
def test_text_that_a_browser_can_display_is_kept(css, markup):
    assert extract_text(f"<style>{css}</style>{markup}") == "Kept."


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("10<sup>-4</sup> H<sub>2</sub>O on the 21<sup>st</sup>, e<sup>x+1</sup>", "10⁻⁴ H₂O on the 21st, e^(x+1)"),
        ("<style>.c1 { vertical-align: super }</style>10<span class=c1>4</span>", "10⁴"),
        ("10<span style='position: relative; top: -0.5em'>4</span>", "10⁴"),
        ("40<sup><a href=#n>2</a></sup> 50<a href=#n><sup>3</sup></a> 60<a href=#n>4</a>", "40[2] 50[3] 60[4]"),
        ("<a href=a>10<sup>3</sup></a> in section <a href=#s>4</a>", "10³ in section 4"),
        ("5 <font face=Symbol>m<font face=Arial>g</font></font>", "5 μg"),
        ("<span style='font-family: \"Symbol\", serif'><b>&#179;</b></span> 5", "≥ 5"),
        ("2<math><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mn>2</mn></mrow></mfrac></math>", "2 1/(a+2)"),
        ("<math><mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "2 1/2"),
        ("<math><semantics><msqrt><mn>16</mn></msqrt><annotation>x</annotation></semantics></math>", "√16"),
        ("<math><msubsup><mi>x</mi><mn>1</mn><mn>2</mn></msubsup></math>", "x₁²"),
        ("<math><apply><divide/><cn>3</cn><cn>4</cn></apply></math>", "3/4"),
        ("<p>Of <script type=math/tex>y^2</script>", "Of y^2"),
    ],
)
def test_scripts_symbols_and_formulas_keep_their_meaning(html, expected):
    assert extract_text(html) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<ul><li><input type=checkbox checked>A<li><input type=checkbox><p>B</ul>", "- [x] A\n\n- [ ] B"),
        ("<p><input type=radio>Yes <input type=radio checked hidden>No", "[ ] Yes [x] No"),
        ("<div><div><input type=checkbox></div><div>A</div></div>", "[ ] A"),
        ("<div role=checkbox aria-checked=true>A</div><p>☐ B", "[x] A\n\n[ ] B"),
        ("<input type=checkbox class=menu-toggle><p>A", "A"),
        ("<p>Name:<input value=Ana>Size:<select><option>S<option selected>L</select>", "Name: Ana Size: L"),
        ("<table><tr><th>A<th>B<tr><td>a<td><input type=checkbox checked></table>", "| A | B |\n| a | [x] |"),
    ],
)
def test_form_controls_show_their_state(html, expected):
    assert extract_text(html) == expected


@pytest.mark.parametrize(
    ("start_tag", "expected_markers"),
    [
        ("<ol reversed>", "3. 2. 1."),
        ("<ol start=-1>", "-1. 0. 1."),
        ("<ol type=I start=4>", "IV. V. VI."),
        ("<ol style='list-style: lower-alpha inside'>", "a. b. c."),
        ("<ol><li value=7><s>x</s>", "8. 9. 10."),
    ],
)
def test_list_markers_are_those_that_a_browser_displays(start_tag, expected_markers):
    assert extract_text(f"{start_tag}<li>x<li>x<li>x</ol>").split()[::2] == expected_markers.split()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>a<th>b<th>c<tr><td>1<td aria-hidden=true>x<td>3", "| a | b | c |\n| 1 |  | 3 |"),
        ("<tr><th>a<th>b<tr><td style='text-decoration: line-through'>1<td>2", "| a | b |\n|  | 2 |"),
        ("<tr><th>a<th>b<tr><td><img alt=Yes><td><svg></svg><i class=sr-only>No</i>", "| a | b |\n| Yes | No |"),
        ("<tfoot><tr><td>5<td>6<thead><tr><td>a<td>b<tbody><tr><td>1<td>2", "| a | b |\n| 1 | 2 |\n| 5 | 6 |"),
        ("<tr><th>a<th>b<tr><td rowspan=0>1<td>2<tr><td>3", "| a | b |\n| 1 | 2 |\n| 1 | 3 |"),
        ("<tr><td><th colspan=2>T<tr><th>m<th>x<th>y<tr><th>1<td>2<td>3", "| m | T / x | T / y |\n| 1 | 2 | 3 |"),
    ],
)
def test_each_value_stays_under_its_column(rows, expected):
    assert extract_text(f"<table>{rows}</table>") == expected


def test_content_under_a_struck_out_heading_is_not_in_the_previous_section():
    document = read_document(b"<h1>T</h1><h2>A</h2><p>One.<h2><s>B</s></h2><p>Two.", ".html")
    assert list_block_sections(document) == [("T > A", "One."), ("T", "Two.")]


@pytest.mark.parametrize(
    "template",
    [
        "<aside>{}</aside>",
        "<article><footer>{}</footer></article>",
        "<button aria-expanded=false>{}</button>",
    ],
)
def test_prose_in_layout_elements_is_kept(template):
    sentence = "The deposit is refunded within 14 days."
    assert extract_text(template.format(sentence)) == sentence


def test_xml_syntax_is_honored_in_xhtml():
    html = (
        '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body><p><del/>10<sup id="a" />0 '
        "<![CDATA[a < b]]> <m:math><m:msup><m:mn>2</m:mn><m:mn>3</m:mn></m:msup></m:math></p></body></html>"
    )
    assert extract_text(html) == "100 a < b 2³"


@pytest.mark.parametrize(
    ("prefix", "text", "encoding"),
    [
        ('<?xml version="1.0" encoding="iso-8859-1"?>', "1260 °C – £8", "cp1252"),
        (f"<!-- <meta charset=cp1251> {'x' * 2000} --><meta charset=koi8-r>", "Привет", "koi8-r"),
        ("<meta charset=iso-8859-2>", "Łódź", "iso-8859-2"),
        ("<meta charset=iso-2022-jp>", "日本語", "iso-2022-jp"),
        ("<meta charset=unknown>", "café", "utf-8"),
        ("<meta charset=utf-16>", "café", "utf-8"),
    ],
)
def test_declared_charset_is_used(prefix, text, encoding):
    assert read_document(f"{prefix}<p>{text}".encode(encoding), ".html").text == text


@pytest.mark.parametrize(
    "icon",
    [
        "<svg aria-label=No></svg>",
        "<span><svg><title>No</title></svg></span>",
        "<i class=cross title=No></i>",
        "<span title=Unsupported>No</span>",
    ],
)
def test_icon_in_a_cell_is_its_accessible_name(icon):
    assert extract_text(f"<table><tr><th>Plan<th>SSO<tr><td>Free<td>{icon}</table>").endswith("| Free | No |")
