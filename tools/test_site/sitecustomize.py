"""`make test` starts every Python with this, since many of its processes do little but import."""

import gc

# At the usual 700 new objects, collections take a quarter of the time that importing PyTorch does.
gc.set_threshold(20_000)
