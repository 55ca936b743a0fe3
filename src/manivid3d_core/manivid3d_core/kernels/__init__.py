"""Arithmetic that compiled kernels share."""
