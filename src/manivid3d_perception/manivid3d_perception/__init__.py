"""Depth frames, preprocessing, ViewNet and alignment."""
