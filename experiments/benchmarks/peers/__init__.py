"""The comparisons of speed and memory with other tools."""
