# A rented server. The figures are examples.
#
#   python -m explore forecast spaces/hive.yaml --node configs/cpu-server.yaml --nodes 4

name: cpu-server
cores: 64 # logical; a node-hour is an hour of all of them
power: {idle: 140W, busy: 420W}
pue: 1.2 # the building's energy over its computers'

# Grams of CO2 for a kWh. A provider's own figure is better than its country's average.
grid_intensity: 250

price: {node_hour: 2.50, currency: USD} # the rent includes the electricity
