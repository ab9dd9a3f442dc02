"""These operations read what runs found: summaries, trials, comparisons and exports."""
