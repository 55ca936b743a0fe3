"""Tasks, batch simulation, training and evaluation."""
