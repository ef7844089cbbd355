"""From what users pass to checked arrays: tables, names, batches and Dask collections."""
