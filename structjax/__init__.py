"""Max-margin structured prediction with kernels, in JAX.

The public names are those in `__init__.pyi`. Each is imported on first use, so that importing the
package does not import JAX.
"""

import lazy_loader

from structjax.host import forking as _forking  # noqa: F401  # It must see every fork.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
