"""Immutable Zarr segments, and the numbered manifests that list them. The only importer of `zarr` and `s3fs`."""
