"""The operations are everything that a caller can do, each with its rules and scope. Every interface calls them."""
