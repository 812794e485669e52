# A Dask cluster on this machine, started for the call and listening only on loopback. It rehearses
# a real one.
#
#   python -m explore run spaces/hive.yaml --cluster configs/dask-local.yaml --max-time 3m

kind: local
dask_workers: 2 # they share the machine's cores and GPUs
