"""Tools for those who develop nfs_torch."""
