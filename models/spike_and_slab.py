"""Each effect is either practically 0 or of order 1, with even odds."""

import pymc as pm

prior = pm.NormalMixture.dist(w=[0.5, 0.5], mu=[0, 0], sigma=[0.001, 1])
