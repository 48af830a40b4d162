"""Max-margin structured prediction with kernels, in JAX.

The public names are those in `__init__.pyi`. Each is imported on first use, so that importing the
package does not import JAX.
"""

import time

import lazy_loader

_IMPORTED = time.time()  # Source files that are newer may not be the code that runs.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
