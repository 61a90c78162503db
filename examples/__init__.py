"""Whole programs. The benchmark and the tests import the networks from here."""
