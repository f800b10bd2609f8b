"""The `residual` method."""
