"""A filter for the few system calls that reach past namespaces.

They are the kernel's keyrings, which may hold the user's logins; sockets from a virtual machine to its host, as under
WSL; and io_uring, which can open such a socket unseen.
"""

from __future__ import annotations

import errno
import struct

# For each processor: its number in the kernel's audit.h, `socket`, then `add_key`, `request_key` and `keyctl`.
PROCESSORS = {"x86_64": (0xC000003E, 41, (248, 249, 250)), "aarch64": (0xC00000B7, 198, (217, 218, 219))}
IO_URING_SETUP = 425
X32_CALLS = 0x40000000
AF_VSOCK = 40

# Classic BPF: instructions, places in the record of a call, and verdicts.
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
CALL, PROCESSOR, FIRST_ARGUMENT = 0, 4, 16
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def filter_for(machine: str) -> bytes | None:
    """The filter as bubblewrap reads it, or None for a processor whose numbers are not known."""
    if machine not in PROCESSORS:
        return None
    processor, socket, keyrings = PROCESSORS[machine]
    refuse = (RETURN, 0, 0, REFUSE)
    # Each is: the instruction, how many to skip if true, how many if false, and a value.
    program = [(LOAD, 0, 0, PROCESSOR), (IF_EQUAL, 1, 0, processor), refuse]  # 32-bit calls have other numbers
    program += [(LOAD, 0, 0, CALL), (IF_AT_LEAST, 0, 1, X32_CALLS), refuse]
    for call in (*keyrings, IO_URING_SETUP):
        program += [(IF_EQUAL, 0, 1, call), refuse]
    program += [(IF_EQUAL, 0, 3, socket), (LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 1, AF_VSOCK), refuse]
    program += [(RETURN, 0, 0, ALLOW)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
