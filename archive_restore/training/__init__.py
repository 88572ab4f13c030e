"""Learns the weights of a material."""
