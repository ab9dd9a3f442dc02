"""This package holds what every operation needs: the caller, the open services, paging, logs and metrics."""
