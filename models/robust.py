"""Heavy tails: mild shrinkage towards 0 that gives way when the data disagree.

For Gaussian rewards, or for any family with --scale natural.
"""

import pymc as pm

prior = pm.StudentT.dist(nu=3, mu=0, sigma=1)
