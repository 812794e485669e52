"""The networks' forward passes as compiled code, which a search calls with no Python in between.

`cells`, `grids` and `hands` each have `prepare`, which copies a PyTorch network's weights into the
layout of its kernel, and allocates that kernel's working memory. Their `forward` then evaluates
`len(values)` positions. Sizes are data, so a kernel is compiled once for all designs. A position's
output does not depend on what else is in its batch.

Channels are padded with zeros to whole vectors, and rows of working memory to whole groups.

`cell_training` and `trunk_training` have the layers that take most of a training step, with their
gradients, as functions of PyTorch's autograd.
"""
