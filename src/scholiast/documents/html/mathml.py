"""Render MathML as one line of text that keeps its fractions, scripts and roots."""

from itertools import batched

from selectolax.lexbor import LexborNode

from scholiast.documents.inline_formatting import format_fraction, format_operand, format_subscript, format_superscript

_MAX_DEPTH = 60
_TOKEN_TAGS = ("mi", "mn", "mo", "ms", "mtext", "ci", "cn")
_INVISIBLE_TAGS = ("annotation", "annotation-xml", "mphantom", "none")
_SUBSCRIPT_TAGS = ("msub", "munder")
_SUPERSCRIPT_TAGS = ("msup", "mover")
_SCRIPT_PAIR_TAGS = ("msubsup", "munderover")
# Function application, invisible times, invisible separator and invisible plus.
_INVISIBLE_OPERATORS = {"\u2061": " ", "\u2062": " ", "\u2063": ",", "\u2064": "+"}
_CONTENT_OPERATORS = {
    "plus": "+",
    "minus": "-",
    "times": "×",
    "divide": "/",
    "power": "^",
    "eq": "=",
    "neq": "≠",
    "lt": "<",
    "gt": ">",
    "leq": "≤",
    "geq": "≥",
}


def render_math(node: LexborNode, depth: int = 0) -> str:
    """Return the text of the MathML element `node`, which is `depth` levels below the `math` element."""
    tag = node.tag
    if tag in _INVISIBLE_TAGS or (tag == "menclose" and "strike" in (node.attrs.get("notation") or "")):
        return ""
    if tag == "mspace":
        return " "
    children = [child for child in node.iter() if child.is_element_node]
    if depth > _MAX_DEPTH or not children:
        text = node.text(separator=" ")
        return _INVISIBLE_OPERATORS.get(text, text if tag == "mtext" else text.strip())
    if tag in _TOKEN_TAGS:
        return node.text()
    if tag in ("semantics", "maction"):
        return render_math(children[0], depth + 1)
    parts = [render_math(child, depth + 1) for child in children]
    return _render_layout(node, children, parts)


def _render_layout(node: LexborNode, children: list[LexborNode], parts: list[str]) -> str:
    """Combine `parts`, the text of each of the `children` of `node`."""
    match node.tag, parts:
        case "mfrac", [numerator, denominator]:
            if node.attrs.get("linethickness") in ("0", "0px", "0pt", "0em"):  # as in a binomial coefficient
                return f"{numerator}; {denominator}"
            return format_fraction(numerator, denominator)
        case tag, [base, script] if tag in _SUBSCRIPT_TAGS:
            return _format_base(children[0], base) + format_subscript(script)
        case tag, [base, script] if tag in _SUPERSCRIPT_TAGS:
            return _format_base(children[0], base) + format_superscript(script)
        case tag, [base, subscript, superscript] if tag in _SCRIPT_PAIR_TAGS:
            return _format_base(children[0], base) + _format_script_pairs([subscript, superscript])
        case "mmultiscripts", [base, *_]:
            tags = [child.tag for child in children]
            index = tags.index("mprescripts") if "mprescripts" in tags else len(tags)
            return _format_script_pairs(parts[index + 1 :]) + base + _format_script_pairs(parts[1:index])
        case "msqrt", _:
            return f"√{format_operand(_join_row(children, parts))}"
        case "mroot", [radicand, index_text]:
            return f" {format_superscript(index_text)}√{format_operand(radicand)}"
        case "mfenced", _:
            separator = (node.attrs.sget("separators", ",") or " ")[0]
            return node.attrs.sget("open", "(") + separator.join(parts) + node.attrs.sget("close", ")")
        case "mtable", _:
            return "; ".join(parts)
        case "mtr" | "mlabeledtr", _:
            return " ".join(parts)
        case "apply", [function, *operands]:
            return _render_application(children[0].tag or "", function, operands)
    return _join_row(children, parts)


def _format_base(node: LexborNode, text: str) -> str:
    is_compound = node.tag in ("mfrac", "msqrt", "msup") or (node.tag == "mrow" and not text.isalnum())
    return format_operand(text) if is_compound and text else text


def _format_script_pairs(scripts: list[str]) -> str:
    pairs = (pair for pair in batched(scripts, 2, strict=False) if len(pair) == 2)
    return "".join(format_subscript(subscript) + format_superscript(superscript) for subscript, superscript in pairs)


def _render_application(tag: str, function: str, operands: list[str]) -> str:
    """Render the content MathML operator `tag`, whose own text is `function`, with its `operands`."""
    operator = _CONTENT_OPERATORS.get(tag)
    if operator is None:
        return f"{function or tag}({', '.join(operands)})"
    prefix = operator if len(operands) == 1 else ""
    return prefix + operator.join(map(format_operand, operands))


def _join_row(children: list[LexborNode], parts: list[str]) -> str:
    """Concatenate `parts` so that adjacent terms do not fuse: 2 and 1/2 are not 21/2, and 1/2 and x are not 1/2x."""
    fragments: list[str] = []
    previous_tag = None
    for child, part in zip(children, parts, strict=True):
        if not part:
            continue
        previous_part = fragments[-1] if fragments else ""
        if previous_part[-1:].isalnum() and part[0].isalnum():
            # Some producers write each digit of a number as its own element.
            is_token_pair = previous_tag in _TOKEN_TAGS and child.tag in _TOKEN_TAGS
            is_function_name = len(previous_part) > 1 and previous_part.isalpha()
            if is_function_name or (not is_token_pair and (part[0].isdigit() or "/" in previous_part + part)):
                fragments.append(" ")
        fragments.append(part)
        previous_tag = child.tag
    return "".join(fragments)
