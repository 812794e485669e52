# A cluster node with four GPUs, for spaces with `device: cuda`. The figures are examples.

name: gpu-server
cores: 32
gpus: 4 # a worker holds one, and is charged a quarter of the node

# `idle` and `busy` leave out the GPUs, and `gpu` is one of them at work.
power: {idle: 180W, busy: 450W, gpu: 250W}
pue: 1.4
country: DE

price: {node_hour: 1.20, kwh: 0.20, currency: EUR}
