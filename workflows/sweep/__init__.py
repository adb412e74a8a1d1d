"""Walk-forward over folds and seeds, in local processes or on Ray."""
