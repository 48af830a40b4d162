"""Turns text and tags into arrays, and back. Runs on the host, without JAX."""
