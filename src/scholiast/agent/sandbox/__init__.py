"""Runs commands so that they can write only to the workspace, and can reach neither the network nor any secret."""
