"""Starting or joining Ray, tasks, actor pools and progress. The only importer of `ray`."""
