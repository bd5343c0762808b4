"""OCP 0.3: its models, its limits on text, and the configuration id."""
