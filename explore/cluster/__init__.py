"""Runs a sweep's workers on Dask. Only `profile` and `edition` can be imported without it."""
