"""Readers for the directories of other agents. They never write there, and never run code from there."""
