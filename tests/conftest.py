import os

from bvm_pymc.simulation import experiment

# What a test finds on stderr must not depend on how busy the machine is.
os.environ["BVM_QUIET"] = "1"
# A new checkout has no loops on disk, and dozens of short runs would each compile their own.
experiment.LOAD_ABOVE = float("inf")
