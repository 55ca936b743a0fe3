"""Simulated cameras, and where they stand."""
