"""Priors whose density PyMC derives: importance sampling on the parameters."""
