"""These operations manage an agent's draft, snapshots, tags and datasets."""
