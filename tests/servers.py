"""Real OpenAI-compatible servers on loopback, and a scripted one for faults."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

import psutil
from safetensors.torch import load_file

from tests.commands import free_port

LLAMA_SERVER = shutil.which("llama-server") or shutil.which(Path(__file__).parents[1] / ".cache/llama/bin/llama-server")
OLLAMA = shutil.which("ollama") or shutil.which(Path(__file__).parents[1] / ".cache/ollama/bin/ollama")
_LAYER = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{
        f"self_attn.{ours}_proj": f"attn_{theirs}"
        for ours, theirs in zip("qkvo", ("q", "k", "v", "output"), strict=True)
    },
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}
_ENDS = {
    "model.embed_tokens.weight": "token_embd.weight",
    "model.norm.weight": "output_norm.weight",
    "lm_head.weight": "output.weight",
}


@contextmanager
def _running(command, port, health="health", env=None):
    command = list(map(str, command))
    with TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log, env=env) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, log.seek(0) or log.read()[-2000:]
                with (
                    suppress(OSError),
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                        f"http://127.0.0.1:{port}/{health}"
                    ),
                ):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            for runner in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    runner.kill()
            process.kill()


def transformers_serve():
    """It loads whichever folder a request names."""
    port, program = free_port(), Path(sys.executable).with_name("transformers")
    return _running([program, "serve", "--host", "127.0.0.1", "--port", port, "--device", "cpu"], port)


def llama_server(file, *options):
    port = free_port()
    return _running(
        [LLAMA_SERVER, "-m", file, "--host", "127.0.0.1", "--port", port, "-t", 1, "-c", 2048, *options], port
    )


@contextmanager
def ollama(home, **modelfiles):
    """It keeps its models and its key under `home`, and serves one model for each Modelfile's text."""
    port = free_port()
    settings = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **settings}
    with _running([OLLAMA, "serve"], port, "api/version", env) as url:
        for name, text in modelfiles.items():
            (home / name).write_text(text)
            subprocess.run([OLLAMA, "create", name, "-f", home / name], env=env, check=True, capture_output=True)
        yield url


def to_gguf(folder, file, splitting="gpt-2"):
    """A Llama with a byte-level BPE tokenizer."""
    import gguf
    from transformers import AutoConfig, AutoTokenizer

    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    writer.add_token_types([3 if at in tokenizer.added_tokens_decoder else 1 for at in range(len(tokenizer))])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    for name, weight in load_file(Path(folder, "model.safetensors")).items():
        if name not in _ENDS:
            _, _, layer, part = name.removesuffix(".weight").split(".", 3)
            if part.endswith(("q_proj", "k_proj")):  # llama.cpp rotates neighbouring pairs, and transformers halves.
                weight = weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(_ENDS.get(name) or f"blk.{layer}.{_LAYER[part]}.weight", weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def completion(text, ending="stop", **message):
    return 200, {"choices": [{"message": {"content": text, **message}, "finish_reason": ending}]}


@contextmanager
def scripted(answer):
    """`server.answer(request)` gives (status, body) or (status, body, headers); None drops the connection."""
    server = SimpleNamespace(answer=answer, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            question = body["messages"][-1]["content"] if "messages" in body else body.get("prompt")
            key = self.headers["Authorization"]
            request = SimpleNamespace(body=body, question=question, key=key, path=self.path, time=time.monotonic())
            request.headers = {name.lower(): value for name, value in self.headers.items()}
            server.requests.append(request)
            if given := server.answer(request):
                status, reply, *headers = given
                content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(content),
                    **dict(*headers),
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 64

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{listener.server_port}"
        try:
            yield server
        finally:
            listener.shutdown()
