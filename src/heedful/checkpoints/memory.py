"""Handing back the memory of float weights once they have been copied, or rounded to 8 bits.

A file's tensors share one mapping, whose pages would otherwise stay until the last of them goes.
"""

import ctypes
import mmap
import platform
import sys
from collections.abc import Iterable
from itertools import pairwise

from torch import Tensor

from heedful.kernels import Release


def releasing(tensors: Iterable[Tensor]) -> Release:
    """A function that discards the contents of a piece of these, if no two of them overlap."""
    spans = sorted((x.data_ptr(), x.data_ptr() + x.nbytes) for x in tensors)
    if sys.platform != "linux" or any(end > start for (_, end), (start, _) in pairwise(spans)):
        return lambda _: None
    advise = ctypes.CDLL(None).madvise

    def release(x: Tensor) -> None:
        first, last = -(-x.data_ptr() // mmap.PAGESIZE), (x.data_ptr() + x.nbytes) // mmap.PAGESIZE
        if last > first and (x.is_contiguous() or (x.dim() == 2 and x.mT.is_contiguous())):
            start, size = first * mmap.PAGESIZE, (last - first) * mmap.PAGESIZE
            advise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)

    return release


def trim() -> None:
    """Hand back what loading has freed, which glibc would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
