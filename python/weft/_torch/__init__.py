"""PyTorch's models as weft's functions. Importing anything here imports PyTorch.

`_export` traces a module with `torch.export`. `_lowering` turns that graph into a `Program`: a list of calls
from the table in `_operators`, with no mutation and with symbolic sizes. Only the forward pass is
translated, since weft derives the rest. `_module` and `_backend` are the two ways to run a Program.
"""
