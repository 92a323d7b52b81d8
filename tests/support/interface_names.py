"""Listing the names that programs use through each interface."""

import asyncio
import subprocess
import sys

import click
import httpx2
from mcp import Client, StdioServerParameters
from support.forked_process import start_scholiast


def list_command_names(command, path="scholiast"):
    """Return each command with each of its flags, and with each value of a choice."""
    names = {path}
    for parameter in command.params:
        flags = [*parameter.opts, *parameter.secondary_opts] if isinstance(parameter, click.Option) else []
        names.update(f"{path} {flag}" for flag in flags)
        names.update(f"{path} ={choice}" for choice in getattr(parameter.type, "choices", ()))
    for name, subcommand in getattr(command, "commands", {}).items():
        names |= list_command_names(subcommand, f"{path} {name}")
    return names


def list_schema_names(schema, components, path):
    """Return the dotted path of each property and enum value in a JSON Schema."""
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    names = {f"{path}={value}" for value in schema.get("enum", ())}
    for name, child in schema.get("properties", {}).items():
        names |= {f"{path}.{name}", *list_schema_names(child, components, f"{path}.{name}")}
    for child in [*schema.get("anyOf", ()), *schema.get("prefixItems", ()), schema.get("items", {})]:
        if child:
            names |= list_schema_names(child, components, path)
    return names


def list_http_names():
    """Return each API route with its parameters and the fields of its request body."""
    with start_scholiast("serve", "--port", "0", stdout=subprocess.PIPE, text=True) as server:
        try:
            origin, token = server.stdout.readline().split()[-1].split("/?token=")
            headers = {"Authorization": f"Bearer {token}"}
            specification = httpx2.get(f"{origin}/api/openapi.json", headers=headers, timeout=120).json()
        finally:
            server.terminate()
    names = set()
    for path, operations in specification["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            names.add(route)
            names.update(f"{route} ?{parameter['name']}" for parameter in operation.get("parameters", ()))
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            names |= list_schema_names(body, specification["components"]["schemas"], f"{route} body")
    return names


def list_mcp_names(environment):
    async def fetch_tools():
        server = StdioServerParameters(command=sys.executable, args=["-m", "scholiast", "mcp"], env=environment)
        async with Client(server) as client:
            return (await client.list_tools()).tools

    names = set()
    for tool in asyncio.run(fetch_tools()):
        names |= {tool.name, *list_schema_names(tool.input_schema, tool.input_schema.get("$defs"), tool.name)}
    return names


def list_tool_names(model_request):
    names = set()
    for tool in model_request["tools"]:
        name = tool["function"]["name"]
        names |= {name, *list_schema_names(tool["function"]["parameters"], {}, name)}
    return names
