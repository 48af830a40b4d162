"""Inputs, dense or sparse, as rows of features."""
