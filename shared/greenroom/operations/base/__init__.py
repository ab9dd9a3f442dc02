"""What every operation needs: the caller, the open services, paging, logs and metrics."""
