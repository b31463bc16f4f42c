"""Serves the classes of the DEX files that it is given as class files, by enjarify, as they are asked for.

Each answer is a 32-bit big-endian length and that many bytes: first the names of all classes, one on each line; then
those of the interfaces that they implement; then, for each name on a line of its input, the class file, or nothing if
the class cannot be translated.

Given `--source CLASS` first, it instead writes that class below `in/`, laid out for a decompiler.
What is run is never laid out so, which lets a check find a mistake in that.
"""

import importlib
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

# Debian installs enjarify for its own Python, which need not be this one.
sys.path.append("/usr/lib/python3/dist-packages")
try:
    dalvik, mutf8, parsedex, ir, writeir, writeclass, options = (
        importlib.import_module(f"enjarify.{name}")
        for name in (
            "dalvik",
            "mutf8",
            "parsedex",
            "jvm.ir",
            "jvm.writeir",
            "jvm.writeclass",
            "jvm.optimization.options",
        )
    )
except ImportError:
    sys.exit("a DEX file needs enjarify")


class Flow:
    """How control passes between the instructions of one method, each of which enjarify makes a block of."""

    def __init__(self, writer: Any) -> None:
        self.blocks: dict[int, list[Any]] = {place: block.instructions for place, block in writer.iblocks.items()}
        places = sorted(self.blocks)
        self.following = {one: other for one, other in pairwise(places) if self.blocks[one][-1].fallsthrough()}
        self.onward = {place: [self.following[place]] if place in self.following else [] for place in places}
        homes = {label: place for place, label in writer.exception_redirects.items()}
        for place in places:
            homes.update(dict.fromkeys(self.blocks[place], place))
            targets = [target for instruction in self.blocks[place] for target in instruction.targets()]
            self.onward[place] = list(dict.fromkeys(self.onward[place] + sorted(targets)))
        # For each block that may throw: the label, the type and the block of each of its handlers.
        kinds = dalvik.PRUNED_THROW_TYPES
        self.handlers: dict[int, list[tuple[Any, int, int]]] = {
            one.pos: [] for one in writer.method.code.bytecode if one.type in kinds
        }
        for start, _, label, kind in writer.excepts:
            self.handlers.setdefault(homes[start], []).append((label, kind, homes[label]))

    def successors(self, block: int) -> list[int]:
        return list(dict.fromkeys(self.onward[block] + [handler for *_, handler in self.handlers.get(block, [])]))

    def forward_edges(self) -> dict[int, list[int]]:
        """The successors of each block that can be reached, without the jumps that close a loop."""
        first = min(self.blocks)
        edges: dict[int, list[int]] = {first: []}
        path = {first: iter(self.successors(first))}
        while path:
            block = next(reversed(path))
            other = next(path[block], None)
            if other is None:
                del path[block]
            elif other not in path:
                edges[block].append(other)
                if other not in edges:
                    edges[other] = []
                    path[other] = iter(self.successors(other))
        return edges

    def order(self) -> list[int]:
        """As javac has it: a handler right after its `try`, and shared code after all that leads to it."""
        edges = self.forward_edges()
        ways_in = Counter(other for others in edges.values() for other in others)
        unplaced = ways_in.copy()
        # Blocks that are ready wait on a stack. One that several lead to goes as low as the lowest of those was.
        stack = [min(self.blocks)]
        levels: dict[int, int] = {}
        order: list[int] = []
        held: list[int] = []
        while stack:
            block = stack.pop()
            order.append(block)
            level = len(stack)
            for other in reversed(edges[block]):
                levels[other] = min(levels.get(other, level), level)
                unplaced[other] -= 1
                if unplaced[other] > 0:
                    continue
                if other not in self.onward[block]:
                    held.append(other)
                else:
                    stack.insert(levels[other] if ways_in[other] > 1 else len(stack), other)
            # What cannot throw may stay in the `try`.
            goes_on = len(stack) > level and ways_in[stack[-1]] == 1 and stack[-1] not in self.handlers
            if not goes_on or len(self.onward[stack[-1]]) > 1:
                stack += held
                held = []
        return order + sorted(set(self.blocks) - set(order))

    def ranges(self, order: list[int]) -> list[tuple[int, int, tuple[Any, int, int]]]:
        """Each handler with the longest stretches of `order` in which it covers all that may throw, inner ones first."""
        found = []
        starts: dict[tuple[Any, int, int], int] = {}
        for at, block in enumerate([*order, -1]):
            covering = self.handlers.get(block)
            for handler in list(starts):
                is_sibling = block == handler[2] or any(
                    block == other[2] and starts[other] == starts[handler] for other in starts
                )
                if block < 0 or is_sibling or (covering is not None and handler not in covering):
                    found.append((starts[handler], at, handler))
            for *_, handler in (one for one in found if one[1] == at):
                del starts[handler]
            for handler in covering or []:
                starts.setdefault(handler, at)
        return sorted(found, key=lambda one: one[1] - one[0])


def flatten(writer: Any) -> None:
    """Lays a method out for a decompiler, which would take a jump back to shared code for a loop."""
    flow = Flow(writer)
    order = flow.order()
    code: list[Any] = []
    ends = []
    for place, after in zip(order, [*order[1:], None], strict=True):
        if place in writer.exception_redirects:
            if code and code[-1].fallsthrough():
                code.append(ir.Goto(place))
            code += [writer.exception_redirects[place], ir.Pop()]
        own = list(flow.blocks[place])
        if flow.following.get(place, after) != after:
            own.append(ir.Goto(flow.following[place]))
        ends.append(ir.Label())
        own.insert(len(own) - isinstance(own[-1], ir.Goto), ends[-1])
        code += own
    writer.flat_instructions = code
    # A handler of everything is no `finally` here: the code that follows the `try` has its own copy.
    throwable = writer.pool.class_(b"java/lang/Throwable")
    writer.excepts = []
    for start, end, (label, kind, _) in flow.ranges(order):
        writer.excepts.append((writer.labels[order[start]], ends[end - 1], label, kind or throwable))
        writer.except_starts.add(writer.labels[order[start]])
        writer.except_ends.add(ends[end - 1])


def read_classes(paths: list[str]) -> dict[str, Any]:
    classes: dict[str, Any] = {}
    for path in paths:
        for one in parsedex.DexFile(Path(path).read_bytes()).classes:
            classes.setdefault(mutf8.decode(one.name), one)
    return classes


def write_for_source(wanted: str, classes: dict[str, Any]) -> None:
    writeir.IRWriter.flatten = flatten
    file = Path("in", f"{wanted}.class")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(writeclass.toClassFile(classes[wanted], options.PRETTY))


def serve(classes: dict[str, Any]) -> None:
    def answer(data: bytes) -> None:
        with open(1, "wb", closefd=False) as answers:
            answers.write(len(data).to_bytes(4, "big") + data)

    answer("\n".join(classes).encode(errors="replace"))
    answer(b"\n".join({name for one in classes.values() for name in one.interfaces}))
    for line in sys.stdin.buffer:
        try:
            answer(writeclass.toClassFile(classes[line.decode().rstrip("\n")], options.PRETTY))
        except Exception:  # noqa: BLE001 - the empty answer says so
            answer(b"")


# enjarify prints its warnings.
sys.stdout = sys.stderr
if sys.argv[1] == "--source":
    write_for_source(sys.argv[2], read_classes(sys.argv[3:]))
else:
    serve(read_classes(sys.argv[1:]))
