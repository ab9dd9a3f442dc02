"""The HTTP API translates requests into calls of operations. It holds no rules of its own."""
