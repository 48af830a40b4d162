"""Structured learning on frozen encoders, and the Nyström features that make it linear in time."""
