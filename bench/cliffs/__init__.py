"""Draws operations at random, and ranks them by how far they are from the hardware's bound and the peers."""
