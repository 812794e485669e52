"""The networks' forward passes as compiled code, which a search calls with no Python in between.

Each module has `prepare`, which copies a PyTorch network's weights into the layout of its kernel,
and allocates that kernel's working memory. `forward(network, offsets, encoded, priors, values)`
then evaluates `len(values)` positions. Sizes are data, so a kernel is compiled once for all
designs. A position's output does not depend on what else is in its batch.

Channels are padded with zeros to whole vectors, and rows of working memory to whole groups.
"""
