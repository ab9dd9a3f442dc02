"""A small real language model on loopback. What it needs is fetched once, into Greenroom's cache."""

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

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
# A GPU build would bring gigabytes with it.
LLAMA_CPP = "llama.cpp * cpu*"
SLOTS = 1


def _llama_server(cache):
    prefix = cache / "llama.cpp"
    if not (prefix / INSTALLED_MARKER).exists():
        print(f"Installing llama.cpp from conda-forge into {prefix}. This happens once.", flush=True)
        arguments = [sys.executable, "-P", "-m", "greenroom.dev.conda", LLAMA_CPP, prefix]
        ChildProcess(Command("The install of llama.cpp", arguments, cache / "install.log", os.environ)).finish()
    return prefix / "bin" / "llama-server"


def _weights(cache):
    file = cache / f"{MODEL.replace('/', '--')}.gguf"
    if file.exists():
        return file
    uv = shutil.which("uv", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if uv is None:
        raise CannotStart("Converting the model needs uv. Run `make install`.")
    print(f"Downloading {MODEL} from Hugging Face into {file}. This happens once.", flush=True)
    with temporary_folder(str(cache)) as scratch:
        checkpoint = snapshot_download(MODEL, cache_dir=scratch, allow_patterns=FILES)
        script, converted = Path(__file__).with_name("convert.py"), scratch / file.name
        arguments = [uv, "run", "--python", sys.executable, "--script", script, checkpoint, converted]
        ChildProcess(Command("The conversion to GGUF", arguments, cache / "install.log", os.environ)).finish()
        converted.replace(file)
    return file


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def served_model():
    """Yields a document's `model`, which answers until the block ends. Raises `CannotStart`."""
    cache = cache_folder() / "real-model"
    cache.mkdir(parents=True, exist_ok=True)
    program, weights = _llama_server(cache), _weights(cache)
    with reserved_port(0) as port:
        url = f"http://{HOST}:{port}"
    options = {"--model": weights, "--host": HOST, "--port": port, "--parallel": SLOTS, "--ctx-size": 4096 * SLOTS}
    # Its threads spin while they wait for each other, so on a busy machine one is faster than several.
    arguments = [program, "--jinja", "--threads", "1", *(str(part) for option in options.items() for part in option)]
    server = ChildProcess(Command("llama-server", arguments, cache / "llama-server.log", os.environ))
    try:
        server.wait_until(lambda: _is_ready(url))
        params = {"temperature": 0, "max_tokens": 120}
        yield {"name": MODEL, "base_url": f"{url}/v1", "params": params, "max_concurrency": SLOTS}
    finally:
        server.stop()
