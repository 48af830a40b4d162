"""Readers of the public corpora."""
