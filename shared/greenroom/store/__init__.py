"""The tables and the queries on them. All state is in Postgres; Redis only carries wake-up signals."""
