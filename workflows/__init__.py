"""Internal: jobs that need both the service and training."""
