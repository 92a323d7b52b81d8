"""Detecting and resolving contradictions between sources."""

from scholiast.knowledge.disputes.sentence_pairs import agree, conflict

__all__ = ["agree", "conflict"]
