"""Runs a Python rebuild on batches of cases. The wire format is that of function/wire.rs."""

import array
import ast
import importlib.machinery
import json
import math
import os
import struct
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

SETUP = json.loads(sys.argv[1])
CODES = {"float": "f", "double": "d", "bool": "B"} | {
    f"{sign}int{bits}_t": code.upper() if sign else code
    for sign in ("", "u")
    for bits, code in ((8, "b"), (16, "h"), (32, "i"), (64, "q"))
}
RETURNED, OVERRAN, WROTE_INPUT, EXITED, THREW, SKIPPED = 0, 3, 4, 5, 6, 7
SKIP, NULL, REFUSAL_FD = 2, 2**64 - 1, 9
FORBIDDEN = ("ctypes.dlopen", "subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork")

# Each condition's place, its text, and for each way whether it leads straight to a `raise`.
conditions: list[tuple[str, str, tuple[bool, bool]]] = []
seen: set[tuple[int, bool]] = set()
numbers: set[int | float] = set()


def note(index: int, value: Any) -> Any:
    seen.add((index, bool(value)))
    return value


def noting(index: int, value: Any) -> ast.expr:
    return ast.Call(ast.Name("__note__", ast.Load()), [ast.Constant(index), value], [])


def raises(arm: list[ast.stmt] | ast.expr) -> bool:
    return isinstance(arm, list) and bool(arm) and isinstance(arm[0], ast.Raise)


class Instrument(ast.NodeTransformer):
    """Has each condition, comparison, `case` and `except` call `note`."""

    def __init__(self, path: str) -> None:
        self.path = path

    def wrap(self, test: ast.expr, guards: tuple[bool, bool] = (False, False)) -> ast.expr:
        if isinstance(test, ast.Constant):
            return test
        if isinstance(test, ast.BoolOp):
            test.values = [self.wrap(value, guards) for value in test.values]
            return test
        index = self.declare(test.lineno, ast.unparse(test), guards)
        inner = super().generic_visit(test) if isinstance(test, ast.Compare) else self.visit(test)
        return ast.copy_location(noting(index, inner), test)

    def declare(self, line: int, text: str, guards: tuple[bool, bool]) -> int:
        conditions.append((f"{self.path}:{line}", text, guards))
        return len(conditions) - 1

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Compare):
            return self.wrap(node)
        if isinstance(node, ast.BoolOp):
            # Here it gives a value, so its last operand decides nothing.
            node.values = [*map(self.wrap, node.values[:-1]), self.visit(node.values[-1])]
            return node
        if isinstance(node, ast.comprehension):
            tests, node.ifs = node.ifs, []
            super().generic_visit(node)
            node.ifs = [self.wrap(test) for test in tests]
            return node
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            guards = (True, False) if isinstance(node, ast.Assert) else (raises(node.orelse), raises(node.body))
            test, node.test = node.test, ast.Constant(None)
            super().generic_visit(node)
            node.test = self.wrap(test, guards)
            return node
        super().generic_visit(node)
        if not isinstance(node, ast.Match | ast.Try):
            return node
        # An arm's condition is false when its statement is reached, and true when the arm runs.
        reached = []
        for arm in node.cases if isinstance(node, ast.Match) else node.handlers:
            head = arm.pattern if isinstance(arm, ast.match_case) else arm
            index = self.declare(head.lineno, ast.unparse(head).splitlines()[0], (False, raises(arm.body)))
            reached.append(ast.Expr(noting(index, ast.Constant(False))))
            arm.body.insert(0, ast.Expr(noting(index, ast.Constant(True))))
        return [*reached, node]


def constants(code: Any) -> Iterator[Any]:
    if isinstance(code, types.CodeType):
        yield from constants(code.co_consts)
    elif isinstance(code, tuple | frozenset | bytes):
        for item in code:
            yield from constants(item)
    elif isinstance(code, int | float):
        yield code


def compile_own(source: bytes, path: str) -> types.CodeType:
    numbers.update(constants(compile(source, path, "exec")))
    tree = Instrument(path).visit(ast.parse(source, path))
    code: types.CodeType = compile(ast.fix_missing_locations(tree), path, "exec")
    return code


def refuse(event: str, arguments: tuple[Any, ...]) -> None:
    if event in FORBIDDEN:
        stop(f"{SETUP['refusal']}uses {event}, with which it could load or start the original")


def stop(reason: str) -> NoReturn:
    os.write(REFUSAL_FD, reason.encode() + b"\n")
    os._exit(97)


def load() -> Callable[..., Any]:
    loader, usual = importlib.machinery.SourceFileLoader, importlib.machinery.SourceFileLoader.source_to_code

    def source_to_code(self: Any, data: bytes, path: str, **options: Any) -> Any:
        return compile_own(data, path) if path.startswith(SETUP["sources"]) else usual(self, data, path, **options)

    loader.source_to_code = source_to_code  # type: ignore[assignment, method-assign]
    vars(sys.modules["builtins"])["__note__"] = note
    sys.path.insert(0, os.path.dirname(SETUP["main"]))
    module = sys.modules["rebuild"] = types.ModuleType("rebuild")
    module.__file__ = SETUP["main"]
    with open(SETUP["main"], "rb") as file:
        code = compile_own(file.read(), SETUP["main"])
    sys.addaudithook(refuse)
    exec(code, vars(module))  # noqa: S102
    seen.clear()
    own = {
        name: it for name, it in vars(module).items() if getattr(it, "__module__", None) == "rebuild" and callable(it)
    }
    found = [getattr(module, name) for name in SETUP["names"] if callable(getattr(module, name, None))]
    if not found and not (SETUP["guess"] and len(own) == 1):
        raise LookupError(f"it has no function {SETUP['names'][0]}: it defines {list(own)}")
    function: Callable[..., Any] = (found or list(own.values()))[0]
    return function


def pack(kind: str, values: list[Any]) -> bytes:
    if kind in ("float", "double"):
        values = [math.nan if math.isnan(value) else value for value in values]
    return array.array(CODES[kind], values).tobytes()


def untagged(value: Any) -> Any:
    """An argument of a method in bytecode, as bytecode/foreign.rs writes it."""
    if not isinstance(value, dict):
        return value
    if "$double" in value:
        return struct.unpack("<d", struct.pack("<Q", int(value["$double"])))[0]
    if "$utf16" in value:
        return array.array("H", value["$utf16"]).tobytes().decode("utf-16-le", "surrogatepass")
    if "$array" in value:
        items = [untagged(item) for item in value["items"]]
        return bytearray(items) if value["$array"] == "uint8_t" else items
    return int(value["$bigint"])


def tagged(value: Any) -> Any:
    if isinstance(value, float):
        return {"$double": struct.unpack("<q", struct.pack("<d", value))[0]}
    if isinstance(value, str):
        return {"$utf16": array.array("H", value.encode("utf-16-le", "surrogatepass")).tolist()}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return {"$bigint": str(value)}
    if isinstance(value, list | tuple | bytes | bytearray | array.array):
        return [tagged(item) for item in value]
    return {name: tagged(item) for name, item in (value if isinstance(value, dict) else vars(value)).items()}


def call_tagged(function: Callable[..., Any], text: bytes) -> tuple[int, int, bytes]:
    arguments = [untagged(value) for value in json.loads(text)]
    outcome: dict[str, Any]
    try:
        result = function(*arguments)
    except Exception as error:  # noqa: BLE001 - whatever the rebuild raises is its outcome
        outcome = {"threw": type(error).__name__, "message": tagged(str(error))}
    else:
        outcome = {"result": tagged(result)}
    lists = [(place, it) for place, it in enumerate(arguments) if isinstance(it, list | bytearray)]
    outcome["changed"] = [(place, tagged(it)) for place, it in lists]
    return RETURNED, 0, json.dumps(outcome).encode()


def call(function: Callable[..., Any], arguments: list[Any], given: list[Any]) -> tuple[int, int, bytes]:
    if "REPROVE_TAGGED" in os.environ:
        return call_tagged(function, arguments[0])
    signature = SETUP["signature"]
    result, rest = function(*arguments[: signature["arguments"]]), b""
    for index, (param, argument, before) in enumerate(zip(signature["params"], arguments, given)):
        if not param["pointer"] or argument is None:
            continue
        if len(argument) != len(before):
            return OVERRAN, index, b""
        if param["writable"]:
            rest += bytes(argument) if isinstance(argument, bytearray) else pack(param["type"], argument)
    kind = signature["result"]
    bits = int.from_bytes(pack(kind, [result]), "little", signed=kind.startswith("int")) if kind else 0
    return RETURNED, bits % 2**64, rest


def run(function: Callable[..., Any], batch: bytes) -> bytes:
    at, outcomes = 0, []
    while at < len(batch):
        flags, at, arguments, given = batch[at], at + 1, list[Any](), list[Any]()
        for param in SETUP["signature"]["params"]:
            code, word, at = CODES[param["type"]], batch[at : at + 8], at + 8
            if not param["pointer"]:
                value = struct.unpack_from(code, word)[0]
                arguments.append(bool(value) if param["type"] == "bool" else value)
                given.append(None)
                continue
            end = at + 4 + int.from_bytes(batch[at : at + 4], "little")
            data, at = batch[at + 4 : end], end
            items = data if code in "bB" else tuple(array.array(code, data))
            writable = bytearray(data) if code in "bB" else list(items)
            arguments.append(
                None if int.from_bytes(word, "little") == NULL else writable if param["writable"] else items
            )
            given.append(items)
        try:
            status, value, rest = (SKIPPED, 0, b"") if flags & SKIP else call(function, arguments, given)
        except SystemExit as end_of_run:
            status, value, rest = EXITED, end_of_run.code % 256 if isinstance(end_of_run.code, int) else 1, b""
        except Exception as error:  # noqa: BLE001 - whatever the rebuild raises is its outcome
            status, value, rest = THREW, 0, f"{type(error).__name__}: {error}".encode(errors="replace")[:500]
        outcomes.append(struct.pack("<IBQ", 9 + len(rest), status, value) + rest)
    return b"".join(outcomes)


def survey() -> dict[str, Any]:
    """The ways of the conditions that were reached. One that was not lies behind a way that was missed."""
    ways = [
        {
            "address": 0,
            "place": place,
            "condition": text,
            "missed": f"the condition was never {'true' if held else 'false'}",
            "standing": "Seen" if (index, held) in seen else "Guard" if guards[held] else "Missed",
        }
        for index, (place, text, guards) in enumerate(conditions)
        for held in (False, True)
        if (index, False) in seen or (index, True) in seen
    ]
    return {"ways": ways}


def main() -> None:
    os.dup2(2, REFUSAL_FD)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def answer(message: bytes) -> None:
        answers.write(len(message).to_bytes(4, "little") + message)
        answers.flush()

    try:
        function = load()
    except Exception as error:  # noqa: BLE001 - the host shows it
        return answer(json.dumps({"Err": f"{type(error).__name__}: {error}"}).encode())
    ints = sorted({int(number) % 2**64 for number in numbers if isinstance(number, int)})
    floats = sorted(number for number in numbers if isinstance(number, float) and math.isfinite(number))
    answer(json.dumps({"Ok": {"ints": ints, "floats": floats}}).encode())
    while length := requests.read(4):
        batch = requests.read(int.from_bytes(length, "little"))
        answer(run(function, batch) if batch else json.dumps(survey()).encode())


main()
