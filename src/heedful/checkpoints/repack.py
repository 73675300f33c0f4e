"""`.bin` files from before PyTorch 1.6, which many published checkpoints still are.

Recent releases load with `weights_only=True` only from the zip container, so the same parts are put
into one. Pickles are only listed here, never run.
"""

import io
import mmap
import pickle
import pickletools
import zipfile
from pathlib import Path
from typing import IO, Any

_MAGIC = 0x1950A86A20F9469CFC6C
_BYTES = dict(Double=8, Long=8, Float=4, Int=4, Half=2, BFloat16=2, Short=2, Char=1, Byte=1, Bool=1)


def repack(path: Path) -> IO[bytes]:
    """The old layout is three headers, the weights' pickle, the storages' keys, and their bytes."""
    packed = io.BytesIO()
    with path.open("rb") as opened, zipfile.ZipFile(packed, "w") as archive:
        # Reading a mapping asks for no more memory than the file has left, whatever a length says.
        file: Any = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
        if _MAGIC not in [value for _, value, _ in pickletools.genops(file)]:
            raise pickle.UnpicklingError("it is a plain pickle")
        *_, operations = (list(pickletools.genops(file)) for _ in range(3))
        start, end = operations[0][2] or 0, file.tell()
        file.seek(start)
        program = bytearray(file.read(end - start))
        sizes, spare = _storages(operations)
        for position in reversed(spare):
            del program[position - start]
        archive.writestr("weights/data.pkl", program)
        archive.writestr("weights/version", "3")
        for key in [value for _, value, _ in pickletools.genops(file) if isinstance(value, str)]:
            count = int.from_bytes(file.read(8), "little")
            archive.writestr(f"weights/data/{key}", file.read(count * sizes[key]))
    packed.seek(0)
    return packed


def _storages(operations: list[Any]) -> tuple[dict[str, int], list[int]]:
    """Each storage's bytes per element, and where the field is that the zip container lacks."""
    sizes, spare, memo = {}, [], {}
    values: list[tuple[Any, int]] = []
    for operation, argument, position in operations:
        if operation.name.endswith("PUT"):
            memo[argument] = values[-1][0]
        elif operation.name == "BINPERSID":  # it follows the tuple of these fields
            (kind, _), (key, _), _, _, (view, place), _ = values[-6:]
            if view is not None:
                raise ValueError("it holds a view of a storage")
            sizes[key] = _BYTES[kind.removeprefix("torch ").removesuffix("Storage")]
            spare.append(place)
        else:
            values.append(
                (memo[argument] if operation.name.endswith("GET") else argument, position)
            )
    return sizes, spare
