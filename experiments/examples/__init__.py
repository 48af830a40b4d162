"""Short programs that extend the library from outside. Each runs without any data."""
