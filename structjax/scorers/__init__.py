"""Ways to turn inputs into potentials."""
