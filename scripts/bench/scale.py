"""What the benchmarks of the terminal UI and the app work on: a long task, a large target and a large project."""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROUNDS = 30
PROJECT_FUNCTIONS = 2000
REPLY = "Step {0} looks at **one more** function:\n\n```c\nint f(int x) {{ return x + {0}; }}\n```"


class Model(BaseHTTPRequestHandler):
    """Ends the task that the events are then added to."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = {"choices": [{"delta": {"content": "The beginning."}, "finish_reason": "stop"}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def report(what: str, *times: float) -> None:
    worst = f", worst {max(times):.0f} ms" if len(times) > 1 else ""
    print(f"{what}: {statistics.median(times):.0f} ms{worst}", flush=True)


def events(steps: range) -> Iterator[tuple[str]]:
    for step in steps:
        call = {"id": f"c{step}", "name": "shell", "arguments": json.dumps({"command": f"cat part{step}.c"})}
        reply = {"content": REPLY.format(step), "calls": [call]}
        yield (json.dumps({"type": "replied", "agent": "orchestrator", "reply": reply}),)
        result = {"text": f"end of part {step}.\n" + "int more;\n" * 40, "evidence": f"ev_{step:016x}"}
        yield (json.dumps({"type": "called", "agent": "orchestrator", "index": 0, "tool": "shell", "result": result}),)


@dataclass
class Scale:
    """The folder holds task t1, many.so, and its functions' names as names.txt."""

    reprove: str
    folder: Path
    variables: dict[str, str]
    steps: int
    functions: int

    def add(self, steps: range) -> None:
        with sqlite3.connect(self.folder / "home/ledger.sqlite") as ledger:
            ledger.executemany("INSERT INTO events (task, time, body) VALUES (1, 0, ?)", events(steps))

    def project(self) -> Path:
        """A whole rebuild. A quarter of its functions call another, and so are checked in place."""
        bodies = (f"step_{at - 1:04}(x) + {at}" if at % 4 == 1 else f"x * {at + 3}" for at in range(PROJECT_FUNCTIONS))
        source = "".join(f"int step_{at:04}(int x) {{ return {body}; }}\n" for at, body in enumerate(bodies))
        (self.folder / "steps.c").write_text(source)
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", "steps.c", "-o", "steps.so"], cwd=self.folder, check=True)
        rebuild = [self.reprove, "rebuild", "steps.so", "--out", "whole"]
        subprocess.run(rebuild, cwd=self.folder, env=self.variables, capture_output=True, check=True)
        return self.folder / "whole"


@contextmanager
def scale(parser: argparse.ArgumentParser) -> Iterator[Scale]:
    parser.add_argument("reprove", type=Path)
    parser.add_argument("--events", type=int, default=50_000)
    parser.add_argument("--functions", type=int, default=100_000)
    arguments = parser.parse_args()
    model, places = HTTPServer(("127.0.0.1", 0), Model), range(arguments.functions)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        variables = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": folder, "REPROVE_HOME": f"{folder}/home"}
        variables |= {"REPROVE_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "REPROVE_MODEL": "scripted"}
        variables |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-keychain"}
        made = Scale(str(arguments.reprove.resolve()), Path(folder), variables, arguments.events // 2, len(places))
        task = [made.reprove, "run", "ls", "Explain it."]
        subprocess.run(task, cwd=folder, env=variables, capture_output=True, check=False)
        made.add(range(made.steps))
        body = ".globl {0}\n.type {0},@function\n{0}: lea {1}(%rdi),%eax\nret\n.size {0},.-{0}\n"
        (made.folder / "many.s").write_text("".join(body.format(f"fn_{at:06}", at) for at in places))
        subprocess.run(["cc", "-shared", "-nostdlib", "many.s", "-o", "many.so"], cwd=folder, check=True)
        (made.folder / "names.txt").write_text("".join(f"{at:#x} B  fn_{at:06}\n" for at in places))
        yield made
