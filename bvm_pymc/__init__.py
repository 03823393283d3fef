"""Has the prior washed out? Bernstein–von Mises checks for adaptively collected data."""

import lazy_loader

from bvm_pymc.support.progress import waiting as _waiting

# The public names are listed in __init__.pyi, and each loads when it is first used.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _waiting("Importing libraries")(_load)
