"""The state and the presentation of the Chat page."""
