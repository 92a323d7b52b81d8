"""Chromium, driven through Playwright under the rules for hosts, taint and consent."""
