"""The child process: reads its settings from stdin, prints its address, and serves until stdin closes."""

import json
import os
import signal
import sys
import threading


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # interrupting a cell must not end the model
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with, args=(settings["parent"],), daemon=True).start()
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}
    params.chat_template = settings["template"]
    params.n_ctx = settings["context"]
    params.embedding = settings["embedding"]
    params.api_keys = [settings["key"]]
    params.hostnames = ["127.0.0.1"]
    params.cache_ram_mib = 0 if settings["embedding"] else 2048
    # Agents and judges alternate between prompts. Below this overlap the server looks in its prompt cache.
    params.slot_prompt_similarity = 0.7
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = 1
    if sys.platform != "darwin":  # without a GPU, flash attention nearly halves the speed of writing
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    server = xllamacpp.Server(params)
    print(server.listening_address, file=reply, flush=True)
    sys.stdin.read()
    os._exit(0)


def _end_with(parent: int) -> None:
    """Processes forked from the parent keep stdin open after it has gone, so watch for that as well."""
    while os.name != "posix" or os.getppid() == parent:
        threading.Event().wait(1)
    os._exit(0)


if __name__ == "__main__":
    main()
