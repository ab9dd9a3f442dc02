"""Tables and queries. Postgres holds every fact; Redis only makes things prompt."""
