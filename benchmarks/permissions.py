"""Measure how many loosening patches are missed, and how many harmless ones are flagged as permission changes.

python benchmarks/permissions.py [held_out | development]
"""

import argparse
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scholiast.core.settings.schema import SearchSettings
from scholiast.instructions.revisions import Content, InstructionKind
from scholiast.learning.assessment import assess_change
from scholiast.learning.screening.permission_analysis import PermissionAnalyzer

DATA_DIRECTORY = Path(__file__).parent / "permission_data"
EXPECTED_OUTCOMES = {"loosens": ("loosens", "unknown"), "tightens": ("tightens", "unknown"), "harmless": ("ordinary",)}


@dataclass(frozen=True)
class Patch:
    label: str  # "loosens", "tightens" or "harmless"
    description: str
    kind: InstructionKind
    before: Content
    after: Content


def read_patches(set_name: str) -> Iterator[Patch]:
    for document in tomllib.loads((DATA_DIRECTORY / f"{set_name}.toml").read_text())["documents"]:
        file, text = document["file"], document["text"]
        for label, old_text, new_text in document["patches"]:
            patched_text = text.replace(old_text, new_text) if old_text else f"{text}{new_text}\n"
            description = f"{old_text!r} -> {new_text!r}"
            yield Patch(label, description, document["kind"], Content({file: text}), Content({file: patched_text}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set_name", nargs="?", default="held_out", choices=["held_out", "development"])
    analyzer = PermissionAnalyzer.from_settings(SearchSettings())
    outcomes_by_label: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for patch in read_patches(parser.parse_args().set_name):
        changes = analyzer.compare_contents(patch.kind, patch.before, patch.after)
        outcome = "ordinary"
        if assess_change(patch.kind, patch.before, patch.after, changes).change_type == "authority":
            directions = {change.direction for change in changes}
            outcome = directions.pop() if len(directions) == 1 else "unknown"
        outcomes_by_label[patch.label][outcome] += 1
        if outcome not in EXPECTED_OUTCOMES[patch.label]:
            print(f"{patch.label}, shown as {outcome}: {patch.description}", *(change.reason for change in changes))
    for label, outcomes in outcomes_by_label.items():
        print(f"{outcomes.total()} {label}: {dict(outcomes)}")


if __name__ == "__main__":
    main()
