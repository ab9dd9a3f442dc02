"""Serves a small real language model on loopback. What it needs is fetched once, into Greenroom's cache."""

import os
import shutil
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import ChildProcess, Command, temporary_folder
from greenroom.dev.programs import INSTALLED_MARKER, cache_folder
from greenroom.dev.sockets import HOST, reserved_port

AGENT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
JUDGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""It writes well-formed verdicts, and passes nearly everything."""
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
# A GPU build would bring gigabytes with it.
LLAMA_CPP = "llama.cpp * cpu*"
SLOTS = 1
# conda-forge's build has no instructions for 16-bit floats, so 8-bit weights are much faster.
QUANTIZATION = "Q8_0"


def _llama_server(cache):
    prefix = cache / "llama.cpp"
    if not (prefix / INSTALLED_MARKER).exists():
        print(f"Installing llama.cpp from conda-forge into {prefix}. This happens once.", flush=True)
        arguments = [sys.executable, "-P", "-m", "greenroom.dev.conda", LLAMA_CPP, prefix]
        ChildProcess(Command("The install of llama.cpp", arguments, cache / "install.log", os.environ)).finish()
    return prefix / "bin" / "llama-server"


def _weights(cache, name):
    file = cache / f"{name.replace('/', '--')}.{QUANTIZATION}.gguf"
    if file.exists():
        return file
    uv = shutil.which("uv", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if uv is None:
        raise CannotStart("Converting the model needs uv. Run `make install`.")
    print(f"Downloading {name} from Hugging Face into {file}. This happens once.", flush=True)
    with temporary_folder(str(cache)) as scratch:
        checkpoint = snapshot_download(name, cache_dir=scratch, allow_patterns=FILES)
        script, converted = Path(__file__).with_name("convert.py"), scratch / "converted.gguf"
        arguments = [uv, "run", "--python", sys.executable, "--script", script, checkpoint, converted]
        ChildProcess(Command("The conversion to GGUF", arguments, cache / "install.log", os.environ)).finish()
        arguments = [_llama_server(cache).with_name("llama-quantize"), converted, scratch / file.name, QUANTIZATION]
        ChildProcess(Command("The quantization", arguments, cache / "install.log", os.environ)).finish()
        (scratch / file.name).replace(file)
    return file


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def served_model(name):
    """Yields a document's `model`, which answers until the block ends. Raises `CannotStart`."""
    cache = cache_folder() / "real-model"
    cache.mkdir(parents=True, exist_ok=True)
    program, weights = _llama_server(cache), _weights(cache, name)
    with reserved_port(0) as port:
        url = f"http://{HOST}:{port}"
    options = {"--model": weights, "--host": HOST, "--port": port, "--parallel": SLOTS, "--ctx-size": 4096 * SLOTS}
    # Its threads spin while they wait for each other, so on a busy machine one is faster than several.
    arguments = [program, "--jinja", "--threads", "1", *(str(part) for option in options.items() for part in option)]
    server = ChildProcess(Command("llama-server", arguments, weights.with_suffix(".log"), os.environ))
    try:
        server.wait_until(lambda: _is_ready(url))
        params = {"temperature": 0, "max_tokens": 120}
        yield {"name": name, "base_url": f"{url}/v1", "params": params, "max_concurrency": SLOTS}
    finally:
        server.stop()
