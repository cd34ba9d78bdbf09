"""Watch a model in use: an alarm if a certified rate fails, and the stability of its inputs."""
