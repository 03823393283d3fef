"""The one runner of replicates: a plan of tasks, on threads or on a dask cluster."""
