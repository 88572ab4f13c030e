"""Sorts scans of mixed fragments by source and reassembles the originals."""
