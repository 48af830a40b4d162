"""Turns the inputs that users have into matrices of features. Runs on the host."""
