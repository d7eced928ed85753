"""Getting a local model's file: downloads from a stand-in hub, and conversion from safetensors."""

import hashlib
import json
import os
import sys
import threading
import tracemalloc
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import forked
import gguf
import numpy as np
import pytest
from support import solo, write

from moot.models.local.convert import convert


def python(code, **env):
    return forked.run([sys.executable, "-c", code], env=os.environ | env)


class Hub(BaseHTTPRequestHandler):
    """As much of the Hugging Face API as a download needs. A file holds its own name, unless it is in `folders`."""

    repos = {
        "acme/m-GGUF": [
            "README.md",
            "m-Q4_K.gguf",
            "m-Q4_K_M.gguf",
            "m-UD-Q4_K_M.gguf",
            "m-BF16.gguf",
            "mmproj-m-F16.gguf",
            "Q8_0/m-Q8_0-00001-of-00002.gguf",
            "Q8_0/m-Q8_0-00002-of-00002.gguf",
        ],
        "acme/m": ["model.safetensors"],
    }

    def do_GET(self):
        path = urllib.request.unquote(self.path.partition("?")[0])
        repo = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        folder = self.server.folders.get(repo)
        files = [file.name for file in folder.iterdir()] if folder else self.repos.get(repo)
        if not files:
            body = b'{"error": "Repository not found"}'
        elif path.startswith("/api/"):
            body = json.dumps({"id": repo, "siblings": [{"rfilename": file} for file in files]}).encode()
        else:
            name = path.partition("/resolve/main/")[2]
            body = (folder / name).read_bytes() if folder else name.encode()
            self.server.served += [name] * (self.command == "GET")
        self.send_response(200 if files else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        hub.served, hub.folders = [], {}

        def fetch(*names, show="read_text()"):
            """In a process of its own, since the hub's client reads its settings on import."""
            code = (
                "from moot import CrewError\nfrom moot.models.local.weights import find_weights\n"
                f"for name in {names}:\n"
                f"    try: print(find_weights(name).{show})\n"
                "    except CrewError as error: print(error)"
            )
            url, home = f"http://127.0.0.1:{hub.server_port}", str(tmp_path / "cache")
            return python(code, HF_ENDPOINT=url, XDG_CACHE_HOME=home, HF_HOME=home, HF_TOKEN="", HF_HUB_OFFLINE="0")

        hub.fetch = fetch
        yield hub
        hub.shutdown()


def test_a_hub_model_is_downloaded_once_and_then_works_offline(hub, tmp_path):
    first, second = "Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"
    write(tmp_path / "cache/moot/models/acme/m-GGUF" / first, "left by an interrupted download")
    names = "acme/m-GGUF:q4_k_m", "acme/m-GGUF:Q8_0"
    rival = threading.Thread(target=hub.fetch, args=names)
    rival.start()
    online = hub.fetch(*names)
    rival.join()
    assert online.stdout.split() == ["m-Q4_K_M.gguf", first], online.stderr
    assert sorted(hub.served) == [first, second, "m-Q4_K_M.gguf"]

    hub.shutdown()
    hub.server_close()
    offline = hub.fetch(*names, "acme/m-GGUF:BF16", "tiny")
    assert offline.stdout.startswith(online.stdout) and "acme" not in offline.stderr
    assert offline.stdout.count("cannot reach the hub") == 2


def test_a_wrong_hub_name_lists_the_choices_and_a_download_says_so(hub):
    done = hub.fetch("acme/m-GGUF:F16", "acme/m-GGUF", "acme/m:Q8_0", "acme/absent:Q8_0", "acme/m-GGUF:BF16")

    assert done.stdout.splitlines() == [
        "acme/m-GGUF has no quantisation 'F16'; choose from BF16, Q4_K, Q4_K_M, Q8_0, UD-Q4_K_M",
        "name a quantisation, as in local:acme/m-GGUF:QUANT; choose from BF16, Q4_K, Q4_K_M, Q8_0, UD-Q4_K_M",
        "acme/m holds safetensors and no GGUF; write local:acme/m to have them converted",
        "cannot download acme/absent: the hub refused (HTTP 404); check the name, and set HF_TOKEN if it is gated or "
        "private",
        "m-BF16.gguf",
    ]
    assert "Downloading acme/m-GGUF/m-BF16.gguf" in done.stderr


def publish(folder, dtype="BF16", layers=2, width=64, **config):
    """Write a Llama of random weights in two shards, and return its tensors."""
    shapes = {"model.embed_tokens.weight": (320, width), "model.norm.weight": (width,)}
    for layer in range(layers):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"model.layers.{layer}.{name}.weight"] = (width,)
        for name in ("self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"):
            shapes[f"model.layers.{layer}.{name}_proj.weight"] = (width, width)
    random = np.random.default_rng(0)
    tensors = {name: random.integers(-64, 64, shape).astype(np.float32) / 64 for name, shape in shapes.items()}
    folder.mkdir()
    for shard in (0, 1):
        header, data = {"__metadata__": {"format": "pt"}}, bytearray()
        for name, values in list(tensors.items())[shard::2]:
            stored = {"BF16": (values.view(np.uint32) >> 16).astype("<u2"), "F16": values.astype("<f2")}
            raw = stored.get(dtype, values).tobytes()
            header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(raw)]}
            data += raw
        text = json.dumps(header).encode()
        file = folder / f"model-0000{shard + 1}-of-00002.safetensors"
        file.write_bytes(len(text).to_bytes(8, "little") + text + data)
    sizes = {"hidden_size": width, "intermediate_size": width, "num_attention_heads": width // 32, "vocab_size": 320}
    sizes |= {"num_hidden_layers": layers, "max_position_embeddings": 512, "rms_norm_eps": 1e-5, "eos_token_id": 257}
    (folder / "config.json").write_text(json.dumps({"architectures": ["LlamaForCausalLM"], **sizes, **config}))
    byte_tokens = [chr(code) for code in [*range(33, 127), *range(161, 173), *range(174, 324)]]
    splitters = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False}]
    vocabulary = {token: index for index, token in enumerate([*byte_tokens, "ab"])}
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "added_tokens": [{"id": 257, "content": "<|end|>", "special": True}],
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|end|>"}')
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}<|end|>{% endfor %}")
    return tensors


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_sharded_safetensors_are_converted_once_and_run(dtype, hub, tmp_path):
    hub.folders["acme/llama"] = tmp_path / "llama"
    tensors = publish(tmp_path / "llama", dtype)
    done = hub.fetch("acme/llama", "acme/llama", show="as_posix()")
    path, again = done.stdout.splitlines()

    assert path == again and len(hub.served) == len(set(hub.served)) == 6
    assert [file.name for file in Path(path).parent.iterdir() if file.suffix != ".lock"] == ["llama-Q8_0.gguf"]
    reader = gguf.GGUFReader(path)
    written = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    assert len(written) == len(tensors)
    assert np.allclose(written["token_embd.weight"], tensors["model.embed_tokens.weight"], atol=0.01)
    # The halves of each head are interleaved.
    rows = tensors["model.layers.1.self_attn.q_proj.weight"][[0, 16, 1, 32, 48]]
    assert np.allclose(written["blk.1.attn_q.weight"][[0, 1, 2, 32, 33]], rows, atol=0.01)
    assert reader.fields["tokenizer.chat_template"].contents().startswith("{% for m")
    assert solo(f"local:{path}", output={"yes": "bool"}).run("Well?").status == "done"


def test_converting_holds_little_of_the_model_in_memory(tmp_path):
    tensors = publish(tmp_path / "llama", layers=24, width=256)
    publish(tmp_path / "small")
    convert(tmp_path / "small", tmp_path / "small.gguf")  # so that what is imported on first use is not counted
    tracemalloc.start()
    convert(tmp_path / "llama", tmp_path / "llama.gguf")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < sum(values.size for values in tensors.values()) / 3


def test_what_cannot_be_converted_says_why_and_leaves_nothing_behind(hub, tmp_path):
    changes = {
        "other": {"architectures": ["MambaForCausalLM"]},
        "scaled": {"rope_parameters": {"rope_type": "llama3"}},
        "pieces": {},
        "bytes": {"dtype": "I8"},
        "cut": {},
    }
    for name, change in changes.items():
        publish(tmp_path / name, **change)
        hub.folders[f"acme/{name}"] = tmp_path / name
    write("pieces/tokenizer.json", '{"model": {"type": "Unigram"}}')
    os.truncate("cut/model-00002-of-00002.safetensors", 5000)
    errors = hub.fetch(*hub.folders, "acme/m").stdout.splitlines()

    reasons = [
        "its architecture is MambaForCausalLM, and only LlamaForCausalLM",
        "sets rope_scaling",
        "its tokenizer is not",
        "is I8, and only BF16, F16, F32",
        "model-00002-of-00002.safetensors is incomplete",
        "it has no config.json",
    ]
    for reason, error in zip(reasons, errors, strict=True):
        assert reason in error and error.endswith("name a GGUF of it, as local:OWNER/REPO:QUANT")
    assert sum(name.endswith(".safetensors") for name in hub.served) == 4  # the first three were known from their JSON
    assert {file.suffix for file in (tmp_path / "cache/moot/models/acme").iterdir()} <= {".lock"}
