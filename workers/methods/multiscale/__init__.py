"""The `multiscale` method."""
