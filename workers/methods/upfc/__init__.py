"""The `upfc` method."""
