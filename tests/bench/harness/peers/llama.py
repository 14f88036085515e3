"""Times llama.cpp on a 512-token prompt and on 128 single tokens: `llama.py FOLDER FORMAT GGUF`.

Every matrix, the embedding included, is written in the format under test. The file serves for timing only: it has no
tokenizer, and Q and K are not reordered for RoPE.
"""

import json
import os
import sys
import time
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes  # noqa: F401 - teaches numpy bfloat16
import numpy as np
from safetensors.numpy import load_file

from harness.peers.variants import threads

PROMPT, DECODE, ROUNDS = 512, 128, 4


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    layers = config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        stored = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        data = gguf.quantize(weight.astype(np.float32), stored)
        writer.add_tensor(names.get_name(name, (".weight",)), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    os.sync()  # no write-back while timing


def tokens_per_second(model: llama_cpp.Llama, batches: list[list[int]]) -> float:
    model.reset()
    start = time.perf_counter()
    for batch in batches:
        model.eval(batch)
    return sum(map(len, batches)) / (time.perf_counter() - start)


def main(folder: Path, kind: str, path: Path) -> None:
    if not path.exists():
        write_gguf(folder, kind.upper(), path)
    model = llama_cpp.Llama(
        str(path), n_ctx=PROMPT, n_threads=threads(), n_threads_batch=threads(), flash_attn=True, verbose=False
    )
    tokens = np.random.default_rng(0).integers(model.n_vocab(), size=PROMPT).tolist()
    jobs = {"prompt": [tokens], "decode": [[token] for token in tokens[:DECODE]]}
    print(json.dumps({job: max(tokens_per_second(model, jobs[job]) for _ in range(ROUNDS)) for job in jobs}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
