"""Finds the fragments in a scan, and tells them from the backing and the equipment."""
