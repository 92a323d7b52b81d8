import pytest

from scholiast.core.errors import ScholiastError
from scholiast.documents.registry import read_document

HEADER = (
    r"{\rtf1\ansi\deff0{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}{\f2\fcharset204 Arial;}{\f3\fcharset128 Mincho;}}"
    r"{\stylesheet{\s1 heading 1;}}{\*\generator Test;}"
    r"{\*\listtable{\list{\listlevel\levelnfc4\levelstartat3{\leveltext\'03(\'00);}}\listid7}}"
    r"{\*\listoverridetable{\listoverride\listid7\ls1}}"
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (r"is {\strike not }\v never \v0 {\deleted rarely }allowed", "is allowed"),
        (r"10\super 4\nosupersub  H{\sub 2}O {\f1 -}20 3\_5", "10⁴ H₂O −20 3-5"),
        (r"\'805 {\f2 \'e4\'e0} {\f3 \'83A} \u8805?1 {\uc0\u-10179\u-8704} \{a\}", "€5 да ア ≥1 😀 {a}"),
        (r"\s1 Terms\par\pard{\listtext 2.1\tab}\ls1 Due\par\pard\ls1 Late\par", "# Terms\n\n2.1 Due\n\n(c) Late"),
        (r"36{\super\chftn{\footnote\pard\plain\chftn Twice.}} points", "36[1] points\n\n[1] Twice."),
        (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}} Done", "[x] Done"),
        (r'{\field{\fldinst HYPERLINK "https://x.test"}{\fldrslt Site}}', "Site"),
        (r"{\mmath{\*\moMath{\mf{\mfPr{\mtype skw}}{\mnum{\i{\mr 1}}}{\mden 4}}}{\mmathPict 00}}", "1/4"),
        (r"a{\pict\bin3 }}{}b{\shp{\*\shpinst{\sp{\sn x}}{\shptxt Box\par}}{\shprslt Box}}", "ab\n\nBox"),
        (r"{\footerf Disabled}{\footer Acme\tab Page \chpgn\par}Body", "Body\n\nAcme"),
        (r"One}\par Two", "One\n\nTwo"),
        (
            r"\trowd\cellx1000\cellx2000\cellx3000\intbl Pool\cell Sat\cell Sun\cell\row"
            r"\trowd\clvmgf\cellx1010\cellx3000 Lap\cell 8\cell\row"
            r"\trowd\clvmrg\cellx1000\cellx2000\cellx3000\cell 1\cell 2\cell\row"
            r"\trowd\trleft1000\cellx2000\cellx3000 3\cell 4\cell\row\pard After",
            "| Pool | Sat | Sun |\n| Lap | 8 | 8 |\n| Lap | 1 | 2 |\n|  | 3 | 4 |\n\nAfter",
        ),
    ],
)
def test_document_is_read_as_displayed(body, expected):
    assert read_document(f"{HEADER}{body}}}".encode(), ".rtf").text == expected


@pytest.mark.parametrize(("body", "cause"), [("Cut off", "truncated"), ("{" * 5000, "nested")], ids=["cut", "deep"])
def test_unreadable_document_is_rejected_with_the_cause(body, cause):
    with pytest.raises(ScholiastError, match=cause):
        read_document((HEADER + body).encode(), ".rtf")
