"""Provider usage to token streams, and token streams to dollars."""
