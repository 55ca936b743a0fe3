"""Policies whose actions are those of somebody else's Gymnasium environment."""
