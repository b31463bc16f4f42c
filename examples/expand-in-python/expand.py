"""expand [-i] [-t N]: turns the tabs of standard input into spaces."""

import getopt
import sys


def expand(line: bytes, width: int, leading_only: bool) -> bytes:
    out, column = bytearray(), 0
    for at, byte in enumerate(line):
        if leading_only and byte not in b" \t":
            return bytes(out) + line[at:]
        if byte == ord("\t"):
            spaces = width - column % width
            out += b" " * spaces
            column += spaces
        else:
            out.append(byte)
            column = max(column - 1, 0) if byte == ord("\b") else column + 1
    return bytes(out)


options = dict(getopt.getopt(sys.argv[1:], "it:")[0])
for text in sys.stdin.buffer:
    sys.stdout.buffer.write(expand(text, int(options.get("-t", "8")), "-i" in options))
