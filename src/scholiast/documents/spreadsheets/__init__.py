"""Read Excel and OpenDocument workbooks, with each value as it is displayed."""
