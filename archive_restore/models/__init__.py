"""The networks and the join classifier that materials share, and the folders that hold their weights."""
