"""The networks, the join classifier and their shipped weights."""
