"""A model file that was cut short or changed on its way here is named, and never scored with."""

import zlib
from pathlib import Path

from notescore_core.files import read_json, reading, write_json

CHECKSUMS_FILE = "checksums.json"
BLOCK = 1 << 20


def seal(folder: Path) -> None:
    """Records a checksum of each file of weights. Damage to those could pass for other weights."""
    weights = sorted(path for pattern in ("*.safetensors", "*.onnx*") for path in folder.glob(pattern))
    write_json(folder / CHECKSUMS_FILE, {path.name: _checksum(path) for path in weights})


def require_intact(path: Path) -> None:
    """Does nothing for a file that was never sealed."""
    record = path.with_name(CHECKSUMS_FILE)
    sealed = read_json(record).get(path.name) if record.exists() else None
    with reading(path):
        if sealed and sealed != _checksum(path):
            raise ValueError(f"it does not match {CHECKSUMS_FILE}")


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return f"crc32:{checksum:08x}"
