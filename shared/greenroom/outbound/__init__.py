"""Everything that leaves the machine: the egress guard and the model clients."""
