"""Checks and times tilekiln on a machine with an NVIDIA GPU. Only `peers` needs more than the standard library."""
