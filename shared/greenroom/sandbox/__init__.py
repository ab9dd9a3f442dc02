"""The test World and the playing of a trial. It is handed its models and has no network."""
