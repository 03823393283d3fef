"""Independent priors on arms that share nothing: quadrature on each arm."""
