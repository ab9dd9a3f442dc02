"""These modules read and write agent files, and report the server's faults by file and line."""
