"""A prior that is certain every rate is at least 25%.

If one is lower, no amount of data washes it out: every theorem needs density at the truth.
"""

import pymc as pm

prior = pm.Uniform.dist(0.25, 1)
