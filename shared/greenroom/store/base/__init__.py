"""What all queries share: the database connection, encryption at rest, and wake-up signals."""
