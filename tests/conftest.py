import os
import signal

from bvm_pymc.simulation import experiment

# What a test finds on stderr must not depend on how busy the machine is.
os.environ["BVM_QUIET"] = "1"
# A job in the background ignores Ctrl-C, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A new checkout has no loops on disk, and dozens of short runs would each compile their own.
experiment.LOAD_ABOVE = float("inf")
