"""The shipped policies: a bundle for each task."""
