"""Morita et al. (2009) on the MRDA meetings."""
