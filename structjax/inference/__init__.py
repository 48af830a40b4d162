"""Searches over outputs, as functions of plain arrays."""
