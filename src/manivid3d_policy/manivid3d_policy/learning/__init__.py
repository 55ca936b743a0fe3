"""The learners, with their losses and their memories."""
