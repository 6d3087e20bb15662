"""A Dask cluster on loopback."""

import contextlib
import logging


@contextlib.contextmanager
def dask_client(folder, *, processes=False, workers=2, **options):
    """Workers in this process still talk over TCP, and share the kernels that are loaded already."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=processes,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
            memory_limit="8GB",
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
