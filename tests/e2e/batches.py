"""Reads and writes batches from docs/batch-format.md alone, as another program would."""
import functools
import importlib
import struct
import sys
import tempfile

import zstandard

from harness import ROOT, run

MAGIC = struct.pack("<II4s", 0x184D2A5A, 12, b"SACC")


@functools.cache
def schema():
    with tempfile.TemporaryDirectory() as folder:
        run("protoc", f"--python_out={folder}", "-I", ROOT / "proto", "batch.proto")
        sys.path.append(folder)
        return importlib.import_module("batch_pb2")


def split(recording):
    pieces = []
    while recording:
        assert recording.startswith(MAGIC)
        size = 20 + struct.unpack_from("<I", recording, 16)[0]
        pieces.append(recording[:size])
        recording = recording[size:]
    return pieces


def decode(piece):
    return schema().Batch.FromString(zstandard.ZstdDecompressor().decompress(piece[20:]))


def seal(content, version=1):
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(content)
    return MAGIC + struct.pack("<II", version, len(frame)) + frame


def encode(batch):
    return seal(batch.SerializeToString())
