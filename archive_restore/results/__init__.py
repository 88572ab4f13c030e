"""What stages, exports and the review page read: the scans, the fragments and the assemblies."""
