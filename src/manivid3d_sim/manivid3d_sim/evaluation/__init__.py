"""Measures policies, experts and alignment under the evaluation protocol."""
