"""Reads files into examples, and writes them back with predictions. Start at `files`."""
