# A node profile says what cannot be read from the machine. Every key is optional, and every figure
# here is an example: copy the file, and put in your own.
#
#   python -m explore doctor --node configs/laptop.yaml
#   python -m explore run spaces/hive.yaml --node configs/laptop.yaml --max-money 0.05

name: laptop

# At the wall, with nothing running and with every core at work. These are used only if the
# processor has no energy counter.
power: {idle: 8W, busy: 45W}

country: Netherlands # for CO2; a name or an ISO code
price: {kwh: 0.30, currency: EUR}
