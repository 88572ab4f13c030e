"""What people ruled, and what to ask them next."""
