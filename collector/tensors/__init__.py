"""Tensor values: dtypes, statistics, layouts and sort records. Depends on numpy alone."""
