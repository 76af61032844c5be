"""What a command's process can spare its garbage collector and its allocator.

Both settings are the whole process's, so the Python interface leaves them alone.
"""

import gc
import sys
from importlib import import_module

_LARGEST_KEPT_BLOCK = 31 * 2**20  # glibc's threshold rises no higher than 32 MiB


def import_frozen(module: str) -> None:
    """Imports a module, and hides all that exists by then from the garbage collector.

    torch and xarray make half a million objects that last. The collector would search them many
    times during the import, and again at the exit, for a third of a short command's time.
    """
    if module in sys.modules:
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()


def keep_freed_memory() -> None:
    """Makes glibc reuse freed arrays, where it would return their pages and fault them in again.

    It keeps blocks up to the size of the largest that it has freed: see M_MMAP_THRESHOLD in
    mallopt(3). The pages of this one are never touched.
    """
    bytes(_LARGEST_KEPT_BLOCK)
