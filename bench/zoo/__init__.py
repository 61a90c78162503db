"""PyTorch's models, imported with `from_torch` and raced against `torch.compile`."""
