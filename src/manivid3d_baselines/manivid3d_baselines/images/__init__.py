"""Policies for colour images: what they share, the SAC baselines, and Maniwhere."""
