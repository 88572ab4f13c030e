"""Where tasks run: on this machine's processes or on Ray. Only the `ray_*` modules import `ray`."""
