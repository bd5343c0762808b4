"""The tolerant reader and its sums."""
