"""The forecasters that the blend combines."""
