"""Navigate the parts and relationships of an Office Open XML package."""

import posixpath
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from scholiast.core.errors import ScholiastError
from scholiast.documents.zip_container import ZipContainer

# Office stores an encrypted document in the OLE container of its older formats.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


class Part:
    """The XML member of `container` at `path`. An empty `path` denotes the package itself."""

    def __init__(self, container: ZipContainer, path: str) -> None:
        self.container = container
        self.path = path

    @cached_property
    def root(self) -> Element:
        """The root element, without namespaces."""
        return self.container.read_xml(self.path)

    def get_link_target(self, relationship_id: str | None) -> str:
        """Return the unresolved target of the relationship `relationship_id`, or an empty string."""
        relationship = self._relationships.get(relationship_id)
        return "" if relationship is None else relationship.get("Target", "")

    def get_related_part(self, relationship_id: str | None) -> Part:
        """Return the target of `relationship_id`. If it is missing, reading its `root` raises `ScholiastError`."""
        return self._resolve_path(unquote(self.get_link_target(relationship_id)))

    def find_part(self, relationship_type: str, default_path: str = "") -> Part | None:
        """Return the part related by `relationship_type`, or else the one at the relative `default_path`, or None."""
        related_parts = (
            self.get_related_part(relationship_id)
            for relationship_id, relationship in self._relationships.items()
            if relationship.get("Type", "").endswith(f"/{relationship_type}")
        )
        part = next(related_parts, None) or self._resolve_path(default_path)
        return part if part.path in self.container else None

    def read_related_xml(self, relationship_type: str, default_path: str = "") -> Element:
        """Return the root of the result of `find_part`, or an empty element."""
        part = self.find_part(relationship_type, default_path)
        return part.root if part else Element("missing")

    @cached_property
    def _relationships(self) -> dict[str | None, Element]:
        directory, filename = posixpath.split(self.path)
        relationships = self.container.read_optional_xml(posixpath.join(directory, "_rels", f"{filename}.rels"))
        return {relationship.get("Id"): relationship for relationship in relationships}

    def _resolve_path(self, target: str) -> Part:
        path = posixpath.join("/", posixpath.dirname(self.path), target.replace("\\", "/"))
        return Part(self.container, posixpath.normpath(path).lstrip("/"))


def open_main_part(data: bytes, format_name: str, default_path: str) -> Part:
    """Return the main part of the package in `data`. Raise `ScholiastError` if it is not a readable `format_name`."""
    if data.startswith(_OLE_SIGNATURE):
        raise ScholiastError(
            f"The file is encrypted or is in an old binary Office format. Save it as {format_name} without a password."
        )
    container = ZipContainer(data, format_name)
    part = Part(container, "").find_part("officeDocument", default_path)
    if part is None:
        raise container.create_corruption_error()
    return part


def read_metadata_title(container: ZipContainer) -> str:
    """Return the title in the document properties of `container`, or an empty string."""
    return container.read_optional_xml("docProps/core.xml").findtext("title", "")


def get_value(element: Element, path: str, default: str = "") -> str:
    """Return the `val` attribute of the descendant of `element` at `path`, or else `default`."""
    descendant = element.find(path)
    return default if descendant is None else descendant.get("val", default)


def is_enabled(switch: Element | None) -> bool:
    """Return the value of the on/off element `switch`, which is on if it has no `val` and off if it is None."""
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def iterate_children(parent: Element) -> Iterator[Element]:
    """Yield the children of `parent`, with each `AlternateContent` replaced by the content of its first branch."""
    for element in parent:
        if element.tag != "AlternateContent":
            yield element
        elif len(element):
            yield from iterate_children(element[0])
