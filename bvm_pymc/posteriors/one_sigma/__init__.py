"""Independent priors on Gaussian arms that share one unknown σ."""
