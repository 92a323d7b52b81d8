"""The PPTX reader."""
