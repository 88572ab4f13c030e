"""Label propagation: bounded units of work, and source clusters."""
