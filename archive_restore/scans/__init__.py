"""Finding and decoding the scans that users bring."""
