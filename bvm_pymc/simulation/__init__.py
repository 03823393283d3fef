"""Adaptive experiments: environments, policies and the one loop that joins them."""
