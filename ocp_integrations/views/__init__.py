"""Runs and reports as terminal text or HTML."""
