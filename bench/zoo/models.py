"""Every model of the zoo, by name."""

from bench.zoo.libraries import LIBRARIES
from bench.zoo.references import REFERENCES

MODELS = REFERENCES | LIBRARIES
