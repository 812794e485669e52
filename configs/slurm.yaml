# Workers in Slurm jobs. Run the command where sbatch works and the compute nodes can reach it. The
# figures are examples.
#
#   python -m explore run spaces/hive.yaml --set device=cuda \
#     --cluster configs/slurm.yaml --node configs/gpu-server.yaml

kind: slurm
jobs: 4 # at once; one that ends is replaced while there is work

# For each job. It runs a worker for each GPU, or with no `gpus` one for each core.
cores: 8
gpus: 4
# workers_per_gpu: 2 # a small network leaves a GPU idle
memory: 64GB
walltime: 4h # a trial that would outlast it is paused, and goes on in another job

# partition: gpu
# account: my-project
# interface: ib0 # the network for the scheduler and workers; by default, that of this host's name
# python: /opt/az-explore/bin/python # on the compute nodes; by default the one that is running
# logs: /tmp # a folder that the compute nodes have; by default ./slurm-logs
# directives: [--constraint=a100]
# prologue: [module load cuda]
