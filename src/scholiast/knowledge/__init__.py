"""The knowledge base: source ingestion, passage retrieval, answers with citations, concepts and disputes."""
