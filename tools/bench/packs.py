"""Writes the archives that arcfs only reads, or writes only with checksums."""

import struct
import zlib
from collections import defaultdict
from pathlib import Path


def write_vpk(folder: Path, image: Path) -> None:
    """A VPK of version 1 in one file. All the folder's files must have one extension."""
    by_folder: dict[str, list[Path]] = defaultdict(list)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    for file in files:
        by_folder[str(file.parent.relative_to(folder))].append(file)
    tree = bytearray(files[0].suffix[1:].encode() + b"\0")
    data = bytearray()
    for name, members in by_folder.items():
        tree += name.encode() + b"\0"
        for file in members:
            content = file.read_bytes()
            tree += file.stem.encode() + b"\0"
            tree += struct.pack("<IHHIIH", zlib.crc32(content), 0, 0x7FFF, len(data), len(content), 0xFFFF)
            data += content
        tree += b"\0"
    tree += b"\0\0"
    image.write_bytes(struct.pack("<III", 0x55AA1234, 1, len(tree)) + tree + data)
