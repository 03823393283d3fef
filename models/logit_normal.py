"""A rate that is normal on the log-odds scale: about 12%, and probably between 2% and 50%."""

import pymc as pm

prior = pm.LogitNormal.dist(mu=-2, sigma=1)
