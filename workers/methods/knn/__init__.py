"""The `knn` method."""
