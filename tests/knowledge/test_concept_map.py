import pytest

from scholiast import ScholiastError
from scholiast.knowledge.concept_map import ConceptLink, ConceptMap

pytestmark = [pytest.mark.slow, pytest.mark.postgres]

ENZYME_DOCUMENTS = {
    "enzymes.md": "# Enzymes\n\nAn enzyme is a protein that acts. It needs the cytosol. See [[Catalysis]].\n",
    "amylase.md": "Amylase is an enzyme found in saliva. Amylase requires a protein.\n",
    "cells.md": "A protein is a chain of amino acids.\n\nThe inner fluid is called the cytosol.\n",
}
CONFLICTING_DOCUMENTS = {
    "a.md": "The Kestrel Bridge is a footbridge that opened in 1932.\n",
    "b.md": "The Kestrel Bridge is a footbridge that opened in 1936.\n",
}


def test_map_has_stated_relations_and_cooccurrences_and_every_node_resolves(expert, write_files):
    assert expert.concepts.map() == ConceptMap(None, [], [], 0)
    expert.study(write_files(ENZYME_DOCUMENTS))
    concept_map = expert.concepts.map("enzyme")
    nodes = {node.name.lower(): node for node in concept_map.nodes}
    links = {(link.subject.lower(), link.kind, link.target.lower()) for link in concept_map.links}
    assert concept_map.centre == concept_map.nodes[0].name
    assert concept_map.centre == expert.concepts.map().centre
    assert {("amylase", "is a", "enzyme"), ("amylase", "requires", "protein")} <= links
    assert ConceptLink(concept_map.centre, "appears with", "cytosol") in concept_map.links
    assert nodes["catalysis"].gap is True
    assert nodes["catalysis"].confidence is None
    assert nodes["protein"].gap is False
    for node in concept_map.nodes:
        assert expert.concepts.show(node.name).name == node.name
        assert expert.concepts.map(node.name).centre == node.name
    limited_map = expert.concepts.map("enzyme", limit=1)
    assert len(limited_map.nodes) == 2
    assert limited_map.more == len(concept_map.nodes) - 2
    with pytest.raises(ScholiastError, match="No concept"):
        expert.concepts.map("zebra")


def test_map_reflects_stored_disputes_and_their_resolutions(expert, write_files):
    def get_central_node():
        return expert.concepts.map("Kestrel Bridge").nodes[0]

    expert.study(write_files(CONFLICTING_DOCUMENTS))
    undisputed_node = get_central_node()
    assert not undisputed_node.disputed
    assert expert.disputes.list(compare=False) == []
    assert expert.disputes.count_uncompared_passages() == 2
    with pytest.raises(ScholiastError, match="no dispute"):
        expert.disputes.show("abc")
    assert expert.disputes.count_uncompared_passages() == 2

    [dispute] = expert.disputes.list()
    claim = expert.concepts.show("Kestrel Bridge").definition
    assert expert.disputes.list(compare=False) == [dispute]
    assert expert.disputes.count_uncompared_passages() == 0
    disputed_node = get_central_node()
    assert disputed_node.disputed
    assert disputed_node.confidence == expert.credence.of(claim.source, claim.start, claim.end, claim.quote).confidence
    assert undisputed_node.confidence is None

    opposing_side_number = 2 if dispute.sides[0].source == claim.source else 1
    expert.disputes.keep(dispute.id, opposing_side_number)
    assert not get_central_node().disputed
    assert get_central_node().confidence == 0
