"""llama.cpp's server, run in a separate process so that its logs, signals and crashes do not affect the agent.

It reads its options as a line of JSON, prints its address, and serves until its input closes.
"""

import json
import os
import sys
import threading


def main() -> None:
    options = json.loads(sys.stdin.readline())
    address_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever llama.cpp prints goes to the log
    parent_watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    parent_watcher.start()

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = options["path"]
    params.n_ctx = options["context_tokens"]
    params.n_batch = params.n_ubatch = 256  # tokens; a cancelled request ends only between two batches
    params.api_keys = [options["key"]]
    params.hostnames = ["127.0.0.1"]
    params.ui = params.endpoint_slots = params.warmup = False
    params.cache_ram_mib = 1024  # for the prompts of other conversations; the default is eight times that
    params.verbosity = 1  # errors only
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _choose_thread_count()
    server = xllamacpp.Server(params)
    print(server.listening_address, file=address_pipe, flush=True)
    parent_watcher.join()


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _choose_thread_count() -> int:
    """On a large machine half of the CPUs are hyper-threads or efficiency cores, which slow the others down."""
    cpu_count = os.process_cpu_count() or 1
    return cpu_count if cpu_count <= 4 else max(4, cpu_count // 2)


if __name__ == "__main__":
    main()
