"""A first try at expand [-t N]. Python's own method starts again at a carriage return, and knows no backspace."""

import sys

width = int(sys.argv[2]) if len(sys.argv) > 2 else 8
sys.stdout.buffer.write(sys.stdin.buffer.read().expandtabs(width))
