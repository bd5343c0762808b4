"""Collecting facts inside a host program without harming it."""
