# A Dask scheduler that is already running. Its workers need this same az-explore installed. Copy
# the file, and put in your own address and certificates.

kind: scheduler
address: tls://scheduler.example.org:8786

# Paths start from this file's folder. For a scheduler with no TLS, leave these out and write
# tcp://. Whoever can reach such a one can run code on its workers, and on the driver.
ca_file: certificates/ca.pem
cert: certificates/client.pem
key: certificates/client.key

timeout: 10s # to connect
