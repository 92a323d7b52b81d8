"""Format values as spreadsheet programs display them, in cells and in charts."""
