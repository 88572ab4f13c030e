"""Sorts scans of mixed torn fragments by source and reassembles the originals."""
