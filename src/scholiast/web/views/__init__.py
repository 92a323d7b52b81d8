"""The HTML pages, in one module for each area."""
