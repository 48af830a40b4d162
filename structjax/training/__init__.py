"""Joins a structure, a scorer and a learner, and runs them over data."""
