"""The HTTP doors onto the operations. They translate and hold no rules."""
