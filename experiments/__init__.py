"""Binaries that rerun the papers and measure the library."""
