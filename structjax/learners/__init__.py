"""Rules for how far to step."""
