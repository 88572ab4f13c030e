"""An archive's state, for `status` and for Prometheus."""
