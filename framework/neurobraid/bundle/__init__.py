"""Writes and loads a trained bundle."""
