"""Fits the costs by which the compiler plans to the machine that it runs on."""
