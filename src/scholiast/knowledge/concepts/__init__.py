"""The concept graph: claim extraction, storage, concept pages and export."""
