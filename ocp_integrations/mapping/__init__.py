"""Facts about a run, and the pure functions that turn them into a document."""
