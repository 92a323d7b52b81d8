"""Coordinates for the concept map, the radial timeline and the exam chart. The templates draw them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.knowledge.concept_map import ConceptMap
from scholiast.learning.change_history import TimelineEntry

_ROW_HEIGHT = 34  # enough that no two labels on the map overlap
_INNER_RADIUS = 95
_OUTER_RADIUS = 215


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    degrees: float = 0  # the rotation of a label

    def __str__(self) -> str:
        return f"{self.x:.1f} {self.y:.1f}"


def layout_concept_map(concept_map: ConceptMap) -> dict[str, Point]:
    """Return each node's position by name. The center is the origin; the rest are on two arcs, by relation."""
    center, *neighbors = (node.name for node in concept_map.nodes)
    relation_kinds = {}
    for link in concept_map.links:
        if center in (link.subject, link.target):
            relation_kinds[link.subject] = link.kind
            relation_kinds[link.target] = link.kind
    neighbors.sort(key=lambda name: (relation_kinds.get(name) == "appears with", relation_kinds.get(name, "")))
    positions = {center: Point(0, 0)}
    row_count = math.ceil(len(neighbors) / 2)
    for direction, names in ((1, neighbors[:row_count]), (-1, neighbors[row_count:])):
        for row, name in enumerate(names):
            y = (row - (len(names) - 1) / 2) * _ROW_HEIGHT
            distance = 120 + 90 * math.cos(y / (row_count * _ROW_HEIGHT) * math.pi)
            positions[name] = Point(round(direction * distance), y)
    return positions


def layout_radial_timeline(
    timeline: Sequence[TimelineEntry],
) -> tuple[dict[str | None, Point], dict[tuple[str, str], Point]]:
    """Return the positions of conversations (inner ring) and of instructions by kind and name (outer ring).

    Both run clockwise in order of first appearance. The conversation None, for the owner's own changes, is the center.
    """
    entries = [item.step for item in timeline]
    conversation_ids: list[str | None] = [entry.conversation for entry in entries if entry.conversation]
    conversation_positions = {None: Point(0, 0), **_compute_ring_positions(conversation_ids, _INNER_RADIUS)}
    instruction_keys: list[tuple[str, str]] = [(entry.kind, entry.name) for entry in entries]
    instruction_positions = _compute_ring_positions(instruction_keys, _OUTER_RADIUS)
    return conversation_positions, instruction_positions


def layout_line_chart(scores: Sequence[float | None], width: int, height: int) -> list[Point]:
    """Return a point for each of `scores`, which run from 0 to 1. None leaves its column empty."""
    spacing = width / max(len(scores) - 1, 1)
    left = width / 2 if len(scores) == 1 else 0
    return [
        Point(left + index * spacing, (1 - score) * height) for index, score in enumerate(scores) if score is not None
    ]


def _compute_ring_positions[Key](keys: Sequence[Key], radius: float) -> dict[Key, Point]:
    distinct_keys = dict.fromkeys(keys)
    positions = {}
    for index, key in enumerate(distinct_keys):
        fraction = (index + 0.5) / len(distinct_keys)
        angle = 2 * math.pi * fraction
        positions[key] = Point(radius * math.sin(angle), -radius * math.cos(angle), round(360 * fraction - 90, 1))
    return positions
