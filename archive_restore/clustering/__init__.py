"""Label propagation: partitions of bounded size for the rounds, and the clusters that share a source."""
