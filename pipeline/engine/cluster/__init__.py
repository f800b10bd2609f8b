"""Running on a `distributed` cluster: the caller's, a named one, or a local one."""
