"""A FUSE file system with one file, which can stop answering."""
import contextlib
import errno
import os
import select
import stat
import struct
import threading

from harness import require

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, INIT, OPENDIR, INTERRUPT, BATCH_FORGET = (
    1, 2, 3, 14, 15, 17, 26, 27, 36, 42)
ROOT, FILE = 1, 2
KEEP_CACHE = 2


class HangingServer:
    """Serves `path`. While `hangs` is set it takes no requests, so those can still be killed."""

    def __init__(self, stage, folder, name, content):
        require(os.path.exists("/dev/fuse"), "/dev/fuse")
        self.name, self.content, self.hangs, self.ended = name, content, False, False
        self.fd = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={self.fd},rootmode=40000,user_id=0,group_id=0,allow_other"
        self.path = stage.mount(folder, "-i", "-t", "fuse", "-o", options, "test",
                                pass_fds=[self.fd]) / name
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()
        stage.cleanup.callback(self.end)

    def end(self):
        self.ended = True
        self.thread.join()

    def attributes(self, node):
        mode = (stat.S_IFDIR if node == ROOT else stat.S_IFREG) | 0o755
        return struct.pack("<6Q10I", node, len(self.content), 0, 1, 1, 1, 0, 0, 0, mode, 1, 0, 0,
                           0, 4096, 0)

    def answer(self, opcode, node, body):
        if opcode == INIT:
            return struct.pack("<4I2HI40x", 7, 26, 0, 0, 0, 0, 4096)
        if opcode == LOOKUP:
            return (struct.pack("<4Q2I", FILE, 0, 0, 0, 0, 0) + self.attributes(FILE)
                    if body == self.name.encode() + b"\0" else errno.ENOENT)
        if opcode == GETATTR:
            return bytes(16) + self.attributes(node)
        if opcode in (OPEN, OPENDIR):
            return struct.pack("<QII", 0, KEEP_CACHE * (opcode == OPEN), 0)
        if opcode == READ:
            _, offset, size = struct.unpack_from("<QQI", body)
            return self.content[offset:offset + size]
        return struct.pack("<40xII32x", 4096, 255) if opcode == STATFS else errno.ENOSYS

    def serve(self):
        while not self.ended:
            waiting = select.select([] if self.hangs else [self.fd], [], [], 0.02)[0]
            if not waiting or self.hangs:
                continue
            with contextlib.suppress(OSError):
                request = os.read(self.fd, 1 << 20)
                _, opcode, unique, node = struct.unpack_from("<IIQQ", request)
                if opcode not in (FORGET, BATCH_FORGET, INTERRUPT):
                    answer = self.answer(opcode, node, request[40:])
                    error, data = (answer, b"") if isinstance(answer, int) else (0, answer)
                    os.write(self.fd, struct.pack("<IiQ", 16 + len(data), -error, unique) + data)
        os.close(self.fd)
