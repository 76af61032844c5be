"""The provenance in each GRIB 2 message that climate-vit writes. GRIB has no attributes.

It is the local-use section (2), which other readers skip: a signature, the message's checksum, its
number in the file, the file's number of messages, and attributes as JSON.
"""

import json
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from climate_vit.headers import first_bytes

_SIGNATURE = b"climate-vit"
# ecCodes gives the section's first two bytes as `grib2LocalSectionNumber`.
LOCAL_SECTION_NUMBER = int.from_bytes(_SIGNATURE[:2])

_SECTION_2 = 37  # the length of sections 0 and 1
_FIXED = struct.Struct(f">IB{len(_SIGNATURE)}sIII")
_CHECKSUM = slice(_SECTION_2 + _FIXED.size - 12, _SECTION_2 + _FIXED.size - 8)
_TOTAL_LENGTH = slice(8, 16)


def with_provenance(
    message: bytes, attributes: Mapping[str, Any], number: int, count: int
) -> bytearray:
    """A message that has no section 2, with ours. It is `number` of `count`, counted from 0."""
    text = json.dumps(attributes, separators=(",", ":")).encode()
    fixed = _FIXED.pack(_FIXED.size + len(text), 2, _SIGNATURE, 0, number, count)
    whole = bytearray().join([message[:_SECTION_2], fixed, text, message[_SECTION_2:]])
    whole[_TOTAL_LENGTH] = len(whole).to_bytes(8)
    whole[_CHECKSUM] = zlib.crc32(whole).to_bytes(4)
    return whole


def provenance_at(file: BinaryIO, offset: int) -> dict[str, Any]:
    """The attributes of the message that begins at `offset`; none if it is another producer's."""
    file.seek(offset + _SECTION_2)
    length, *_ = _fixed_part(file.read(_FIXED.size))
    return dict(json.loads(file.read(length - _FIXED.size))) if length > _FIXED.size else {}


def is_as_written(path: Path) -> bool:
    """Whether a file has all the messages that climate-vit wrote to it, unchanged, and no other."""
    if first_bytes(path, 4) != b"GRIB":
        return False
    size, position, count = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        while message := bytearray(file.read(_SECTION_2 + _FIXED.size)):
            length, checksum, number, count = _fixed_part(bytes(message[_SECTION_2:]))
            total = int.from_bytes(message[_TOTAL_LENGTH])
            if not length or number != position or not len(message) < total <= size:
                return False
            message += file.read(total - len(message))
            message[_CHECKSUM] = bytes(4)
            if zlib.crc32(message) != checksum:
                return False
            position += 1
    return position == count


def _fixed_part(head: bytes) -> tuple[int, ...]:
    """The section's length, the checksum, the number and the count; zeros if it is not ours."""
    length, section, signature, *numbers = _FIXED.unpack(head.ljust(_FIXED.size, b"\0"))
    return (length, *numbers) if (section, signature) == (2, _SIGNATURE) else (0, 0, 0, 0)
