"""A minimal stdio MCP server. It starts quickly, because it does not import the SDK."""

import json
import os
import subprocess
import sys
import time

INITIALIZE_RESPONSE = {
    "result": {
        "protocolVersion": "2025-06-18",
        "serverInfo": {"name": "test", "version": "1"},
        "capabilities": {"tools": {}},
    }
}
UNKNOWN_METHOD_RESPONSE = {"error": {"code": -32601, "message": "Method not found"}}


def get_pid():
    return os.getpid()


def spawn_child():
    return subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL).pid


def append_and_exit(path):
    with open(path, "a") as file:
        file.write("effect\n")
    sys.exit(1)


def block_forever(path):
    """Write the process id to `path`, and stop reading standard input."""
    with open(path, "w") as file:
        file.write(str(os.getpid()))
    time.sleep(600)


TOOLS = {function.__name__: function for function in (get_pid, spawn_child, append_and_exit, block_forever)}


def create_response(method, parameters):
    if method == "initialize":
        return INITIALIZE_RESPONSE
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}}
    if method == "tools/call":
        text = str(TOOLS[parameters["name"]](**parameters.get("arguments", {})))
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return UNKNOWN_METHOD_RESPONSE


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            response = create_response(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)
