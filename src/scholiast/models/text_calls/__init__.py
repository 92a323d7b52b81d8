"""Tool calls that a model writes in its reply's text, because its server has no parser for the model's format."""
