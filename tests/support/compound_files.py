"""A writer of small compound files ([MS-CFB]), the container of Outlook messages."""

import struct

_SECTOR_BYTES = 512
_MINI_SECTOR_BYTES = 64
_END_OF_CHAIN = 0xFFFFFFFE
_FREE = 0xFFFFFFFF
_FAT_SECTOR = 0xFFFFFFFD
_STORAGE, _STREAM, _ROOT = 1, 2, 5


def build_compound_file(root: dict) -> bytes:
    """Return a file with the content of `root`, in which a dict is a storage and bytes are a stream under 4 KiB."""
    mini_stream = bytearray()
    mini_fat: list[int] = []
    entries = [{"name": "Root Entry", "type": _ROOT}]
    pending_storages = [(entries[0], root)]
    for storage_entry, storage in pending_storages:
        previous_entry, link_name = storage_entry, "child"
        for name, content in storage.items():
            entry = {"name": name, "type": _STORAGE if isinstance(content, dict) else _STREAM}
            previous_entry[link_name] = len(entries)
            previous_entry, link_name = entry, "sibling"
            entries.append(entry)
            if isinstance(content, dict):
                pending_storages.append((entry, content))
            else:
                entry |= {"start": _allocate(mini_stream, mini_fat, content, _MINI_SECTOR_BYTES), "size": len(content)}

    sectors = bytearray()
    fat = [_FAT_SECTOR]
    entries[0] |= {"start": _allocate(sectors, fat, mini_stream, _SECTOR_BYTES), "size": len(mini_stream)}
    mini_fat_start = _allocate(sectors, fat, _pack_table(mini_fat, 128), _SECTOR_BYTES)
    directory_start = _allocate(sectors, fat, b"".join(map(_pack_entry, entries)), _SECTOR_BYTES)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x9I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, directory_start, 0, 4096, mini_fat_start, 1, _END_OF_CHAIN, 0
    )
    return header + _pack_table([0], 109) + _pack_table(fat, 128) + sectors


def _allocate(sectors: bytearray, table: list[int], content: bytes, sector_bytes: int) -> int:
    start = len(table)
    sector_count = -(-len(content) // sector_bytes)
    sectors += content.ljust(sector_count * sector_bytes, b"\0")
    table += [*range(start + 1, start + sector_count), _END_OF_CHAIN]
    return start


def _pack_table(values: list[int], length: int) -> bytes:
    return struct.pack(f"<{length}I", *values, *[_FREE] * (length - len(values)))


def _pack_entry(entry: dict) -> bytes:
    name = (entry["name"] + "\0").encode("utf-16-le")
    links = (_FREE, entry.get("sibling", _FREE), entry.get("child", _FREE))
    return struct.pack(
        "<64sHBB3I36xIQ", name, len(name), entry["type"], 1, *links, entry.get("start", 0), entry.get("size", 0)
    )
