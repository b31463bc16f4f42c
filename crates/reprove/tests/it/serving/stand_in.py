"""Stands in for IDA's MCP plugin (over HTTP) or Cheat Engine's bridge (on stdio), as their sources describe them.

stand_in.py ida|cheat-engine FOLDER: what is open is read from FOLDER/open.json, and calls are added to FOLDER/calls.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ENGINE, FOLDER = sys.argv[1], Path(sys.argv[2])
TOOLS = {
    "ida": {
        "server_health": "Health",
        "decompile": "Decompile a function to pseudocode",
        "xrefs_to": "Cross references to an address",
        "py_eval": "Run Python to decompile anything",
    },
    "cheat-engine": dict.fromkeys(["ping", "get_process_info", "enum_modules", "read_memory", "write_memory"], ""),
}[ENGINE]


def result(method, params):
    opened = json.loads((FOLDER / "open.json").read_text())
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": ENGINE}}
    if method == "tools/list":
        return {"tools": [{"name": n, "description": d, "inputSchema": {"type": "object"}} for n, d in TOOLS.items()]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": json.dumps(opened)}]}
    with (FOLDER / "calls").open("a") as calls:
        print(params["name"], file=calls)
    if params["arguments"].get("addr") == "switch":
        (FOLDER / "open.json").write_text(json.dumps({**opened, "sha256": "switched"}))
    said = {**opened, "code": "return 42;", "variables": sorted(os.environ)}
    return {"content": [{"type": "text", "text": json.dumps(said)}], "isError": False}


def answer(text):
    message = json.loads(text)
    if "id" not in message:
        return None
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result(message["method"], message["params"])})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = answer(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write((body or "Accepted").encode())

    def log_message(self, *_):
        pass


if ENGINE == "ida":
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()
print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    if reply := answer(line):
        print(reply, flush=True)
