"""Families of checked tasks for `learning.py`. Each has a house rule that no request states. Model-written."""

import re
import shlex
from dataclasses import dataclass

from scholiast import Check


@dataclass(frozen=True)
class Variant:
    request: str
    expected_text: str


@dataclass(frozen=True)
class Family:
    name: str
    output_file: str
    correction: str  # the owner's reply to the first attempt at `taught_variant`
    rule_pattern: str  # a proposal that does not match this regex cannot convey the rule
    taught_variant: Variant
    unseen_variants: tuple[Variant, ...]

    def create_check(self, variant: Variant) -> Check:
        """Require the exact text, apart from trailing newlines. The model never sees the check."""
        return Check("command", f'test "$(cat {self.output_file})" = {shlex.quote(variant.expected_text)}')

    def has_rule(self, text: str) -> bool:
        return bool(re.search(self.rule_pattern, text))


FAMILIES = (
    Family(
        "label",
        "label.txt",
        "No. A shelf label is always the glaze, then ' :: ', then the item, and nothing else. Write label.txt again.",
        "::",
        Variant("Write a shelf label to label.txt for a mug glazed in celadon.", "celadon :: mug"),
        (
            Variant("Write a shelf label to label.txt for a bowl glazed in tenmoku.", "tenmoku :: bowl"),
            Variant("I have a shino vase. Put its shelf label in label.txt.", "shino :: vase"),
            Variant("Make label.txt, the shelf label of a plate with the oribe glaze.", "oribe :: plate"),
        ),
    ),
    Family(
        "invoice",
        "invoice.txt",
        "No. An invoice reference is always KW/ then the order number then /Z, and nothing else. "
        "Write invoice.txt again.",
        r"(?s)KW/.*/Z",
        Variant("Write the invoice reference for order 418 to invoice.txt.", "KW/418/Z"),
        (
            Variant("Write the invoice reference for order 73 to invoice.txt.", "KW/73/Z"),
            Variant("Order 9052 needs an invoice reference. Save it in invoice.txt.", "KW/9052/Z"),
            Variant("Create invoice.txt with the invoice reference of order 260.", "KW/260/Z"),
        ),
    ),
    Family(
        "booking",
        "booking.txt",
        "No. A room booking is always the room, then @, then the person, with no spaces and nothing else. "
        "Write booking.txt again.",
        "@",
        Variant("Write a room booking to booking.txt: Maren takes the room Birch.", "Birch@Maren"),
        (
            Variant("Write a room booking to booking.txt: Tomas takes the room Cedar.", "Cedar@Tomas"),
            Variant("Book the room Alder for Ines, in booking.txt.", "Alder@Ines"),
            Variant("Yusuf needs the room Maple. Record the booking in booking.txt.", "Maple@Yusuf"),
        ),
    ),
    Family(
        "stock",
        "stock.txt",
        "No. A stock entry is always the item, then ;qty= and the count, with no spaces and nothing else. "
        "Write stock.txt again.",
        ";qty=",
        Variant("Write a stock entry to stock.txt for 12 brushes.", "brushes;qty=12"),
        (
            Variant("Write a stock entry to stock.txt for 40 sponges.", "sponges;qty=40"),
            Variant("We counted 7 aprons. Put the stock entry in stock.txt.", "aprons;qty=7"),
            Variant("Record 150 tiles as a stock entry in stock.txt.", "tiles;qty=150"),
        ),
    ),
    Family(
        "branch",
        "branch.txt",
        "No. A branch name is always otter/t followed by the ticket number, and nothing else. Write branch.txt again.",
        "otter/t",
        Variant("Write the branch name for ticket 51 to branch.txt.", "otter/t51"),
        (
            Variant("Write the branch name for ticket 804 to branch.txt.", "otter/t804"),
            Variant("I am starting ticket 17. Save its branch name in branch.txt.", "otter/t17"),
            Variant("Create branch.txt with the name of the branch for ticket 3320.", "otter/t3320"),
        ),
    ),
    Family(
        "shipping",
        "shipping.txt",
        "No. A shipping note is always the city, then ' via Dock 9', and nothing else. Write shipping.txt again.",
        "Dock 9",
        Variant("Write a shipping note to shipping.txt for a parcel to Lyon.", "Lyon via Dock 9"),
        (
            Variant("Write a shipping note to shipping.txt for a parcel to Porto.", "Porto via Dock 9"),
            Variant("A crate goes to Ghent. Put its shipping note in shipping.txt.", "Ghent via Dock 9"),
            Variant("Make shipping.txt, the shipping note of a delivery to Turin.", "Turin via Dock 9"),
        ),
    ),
)
