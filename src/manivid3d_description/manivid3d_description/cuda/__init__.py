"""CUDA twins of the renderer and of signed distance, for whole batches of worlds."""
