"""Installing, locking, signing, publishing and exporting skills."""
