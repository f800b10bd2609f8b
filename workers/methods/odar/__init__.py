"""The `odar` method."""
