"""The command line: parse arguments, call `Expert` and format the output."""
