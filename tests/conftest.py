import os

# What a test finds on stderr must not depend on how busy the machine is.
os.environ["BVM_QUIET"] = "1"
