"""Stands in for IDA's MCP plugin (over HTTP), or on stdio for idalib-mcp, Cheat Engine's bridge or REA.

Each is as its source describes it. The engines are the keys of ALL_TOOLS.

stand_in.py ENGINE FOLDER: what is open is read from FOLDER/open.json, and calls are added to FOLDER/calls.
"""

import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ENGINE, FOLDER = sys.argv[1], Path(sys.argv[2])
HEADLESS = ENGINE.startswith("idalib")
READ_ONLY = {
    "server_health": "Health",
    "decompile": "Decompile a function to pseudocode",
    "xrefs_to": "Cross references to an address",
}
IDA = {**READ_ONLY, "py_eval": "Run Python to decompile anything", "survey_binary": "Overview"}
SUPERVISOR = dict.fromkeys(["idb_open", "idb_list", "idb_close"], "")
ALL_TOOLS = {
    "ida": IDA,
    "idalib": {**IDA, **SUPERVISOR},
    "idalib-readonly": {**READ_ONLY, **SUPERVISOR},
    "cheat-engine": dict.fromkeys(["ping", "get_process_info", "enum_modules", "read_memory", "write_memory"], ""),
    "rea": {"binary_session": ""},
}
TOOLS = ALL_TOOLS[ENGINE]


class RefusedError(Exception):
    pass


def described(name):
    schema = {"type": "object"}
    if HEADLESS and name not in SUPERVISOR:
        schema |= {"properties": {"database": {"type": "string"}}, "required": ["database"]}
    return {"name": name, "description": TOOLS[name], "inputSchema": schema}


def says(what, failed=False):
    return {"content": [{"type": "text", "text": json.dumps(what)}], "isError": failed}


def supervised(name, arguments, opened):
    """What idalib-mcp says that the plugin would not, if anything."""
    if name == "idb_list":
        # The one with no id is another IDA's.
        return says({"sessions": [{"session_id": one, "is_active": True} for one in ["", *opened["sessions"]]]})
    if arguments.get("database") not in opened["sessions"]:
        return says({"error": "database is required, and must be a session's id"}, failed=True)
    if name == "server_health":
        return says({"idb_path": opened["path"], "module": opened["module"], "input_path": opened["input_path"]})
    if name == "survey_binary":
        file = Path(opened["input_path"])
        sha256 = hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else "unavailable"
        return says({"metadata": {"path": opened["path"], "module": opened["module"], "sha256": sha256}})
    return None


def result(method, params):
    opened = json.loads((FOLDER / "open.json").read_text())
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": ENGINE}}
    if method == "tools/list":
        return {"tools": [described(name) for name in TOOLS]}
    if method == "resources/read":
        if HEADLESS:
            raise RefusedError(f"{params['uri']} is not routable from idalib-mcp")
        return {"contents": [{"uri": params["uri"], "text": json.dumps(opened)}]}
    name, arguments = params["name"], params["arguments"]
    with (FOLDER / "calls").open("a") as calls:
        print(name, file=calls)
    if name not in TOOLS or (not HEADLESS and "database" in arguments):
        return says({"error": "unknown tool or argument"}, failed=True)
    if HEADLESS and (said := supervised(name, arguments, opened)):
        return said
    if arguments.get("addr") == "switch":
        (FOLDER / "open.json").write_text(json.dumps({**opened, "sha256": "bb" * 32}))
    return says({**opened, "code": "return 42;", "variables": sorted(os.environ)})


def answer(text):
    message = json.loads(text)
    if "id" not in message:
        return None
    try:
        outcome = {"result": result(message["method"], message["params"])}
    except RefusedError as why:
        outcome = {"error": {"code": -32001, "message": str(why)}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})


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
