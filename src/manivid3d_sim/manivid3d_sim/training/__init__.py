"""Training of policies and of ViewNet."""
