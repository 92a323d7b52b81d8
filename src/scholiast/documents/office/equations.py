"""Render Office Math (OMML) on one line."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from scholiast.documents.inline_formatting import format_fraction, format_operand, format_subscript, format_superscript
from scholiast.documents.office.package import get_value, is_enabled

_ROOT_SIGNS_BY_DEGREE = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_COMBINING_CIRCUMFLEX = "\u0302"
_STRIKE_PROPERTIES = ("strikeH", "strikeBLTR", "strikeTLBR")


class EquationRenderer:
    """Renders OMML elements. `get_run_text` returns the visible text of a run, whose formatting is the host's."""

    def __init__(self, get_run_text: Callable[[Element], str]) -> None:
        self._get_run_text = get_run_text

    def render_expression(self, parent: Element | None) -> str:
        """Return the text of the children of `parent`."""
        fragments: list[str] = []
        follows_fraction = False
        for element in () if parent is None else parent:
            if not (text := self._render_element(element)):
                continue
            is_fraction = element.tag == "f"
            if fragments and (is_fraction or follows_fraction) and fragments[-1][-1].isalnum() and text[0].isalnum():
                if follows_fraction:  # (1/2)x is not 1/2x
                    fragments[-1] = f"({fragments[-1]})"
                else:  # 2 1/4 is not 21/4
                    fragments.append(" ")
            fragments.append(text)
            follows_fraction = is_fraction
        return "".join(fragments)

    def _render_element(self, element: Element) -> str:
        def render_argument(tag: str) -> str:
            return self.render_expression(element.find(tag))

        match element.tag:
            case "r":
                return self._get_run_text(element)
            case "f" if get_value(element, "fPr/type") == "noBar":
                return f"{render_argument('num')}; {render_argument('den')}"
            case "f":
                numerator, denominator = render_argument("num"), render_argument("den")
                return format_fraction(numerator, denominator) if numerator or denominator else ""
            case "sSup" | "sSub" | "sSubSup":
                base = render_argument("e")
                is_compound = any(operator in base for operator in "+-−/")
                return (format_operand(base) if is_compound else base) + self._render_scripts(element)
            case "sPre":
                return self._render_scripts(element) + render_argument("e")
            case "rad":
                degree = "" if is_enabled(element.find("radPr/degHide")) else render_argument("deg")
                sign = _ROOT_SIGNS_BY_DEGREE.get(degree) or f" {format_superscript(degree)}√"
                return sign + format_operand(render_argument("e"))
            case "nary":
                operator = get_value(element, "naryPr/chr", "∫")
                return f"{operator}{self._render_scripts(element)} {render_argument('e')}"
            case "d":
                arguments = get_value(element, "dPr/sepChr", "|").join(self._render_arguments(element))
                return get_value(element, "dPr/begChr", "(") + arguments + get_value(element, "dPr/endChr", ")")
            case "func":
                return f"{render_argument('fName')} {format_operand(render_argument('e'))}"
            case "limLow":
                return render_argument("e") + format_subscript(render_argument("lim"))
            case "limUpp":
                return render_argument("e") + format_superscript(render_argument("lim"))
            case "acc":
                return format_operand(render_argument("e")) + get_value(element, "accPr/chr", _COMBINING_CIRCUMFLEX)
            case "bar":
                line = "\u0305" if get_value(element, "barPr/pos") == "top" else "\u0332"
                return format_operand(render_argument("e")) + line
            case "m":
                return "; ".join(", ".join(self._render_arguments(row)) for row in element.iterfind("mr"))
            case "eqArr":  # an ampersand is an alignment point
                return "; ".join(self._render_arguments(element)).replace("&", "")
            case "oMathPara":
                return "; ".join(map(self.render_expression, element.iterfind("oMath")))
        return "" if _is_omitted(element) else self.render_expression(element)

    def _render_arguments(self, element: Element) -> list[str]:
        return [self.render_expression(argument) for argument in element.iterfind("e")]

    def _render_scripts(self, element: Element) -> str:
        subscript = format_subscript(self.render_expression(element.find("sub")))
        return subscript + format_superscript(self.render_expression(element.find("sup")))


def _is_omitted(element: Element) -> bool:
    """Return whether `element` is a set of properties, a tracked deletion, an invisible spacer or a crossed-out box."""
    if element.tag == "phant":
        show = element.find("phantPr/show")
        return show is not None and not is_enabled(show)
    if element.tag == "borderBox":
        return any(is_enabled(element.find(f"borderBoxPr/{name}")) for name in _STRIKE_PROPERTIES)
    return element.tag in ("del", "moveFrom") or element.tag.endswith("Pr")
