"""Operations on an agent: its draft, snapshots, tags and datasets."""
