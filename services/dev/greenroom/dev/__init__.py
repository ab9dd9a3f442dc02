"""The embedded stack behind `greenroom dev`."""
