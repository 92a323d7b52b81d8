"""Render an RTF equation, which is OMML with each element written as a group and "m" before its tag."""

from collections.abc import Callable, Iterable
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement

from scholiast.documents.office.equations import EquationRenderer
from scholiast.documents.rtf.tokens import Group, Token

type _TextExtractor = Callable[[Iterable[Token]], str]


def render_equation(group: Group, extract_text: _TextExtractor) -> str:
    """Return the text of the `mmath` group `group`. `extract_text` decodes the tokens between its nested groups."""
    equation = Element("equation")
    _convert_group(group, equation, extract_text)
    return EquationRenderer(lambda run: "".join(run.itertext())).render_expression(equation)


def _convert_group(group: Group, parent: Element, extract_text: _TextExtractor) -> None:
    for is_group, tokens in groupby(group, key=lambda token: isinstance(token, Group)):
        if is_group:
            for child in (token for token in tokens if isinstance(token, Group)):
                destination = child.get_destination()
                if not destination.startswith("m"):
                    _convert_group(child, parent, extract_text)
                elif destination != "mmathPict":
                    _convert_group(child, SubElement(parent, destination[1:], val=""), extract_text)
        elif text := extract_text(tokens):  # the value of a property, or else the text of a run
            parent.set("val", text.strip())
            SubElement(parent, "r").text = text
