"""Writes expected.json, which holds what `transformers` computes in f32. It needs `pip install torch transformers`."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = {"The capital of France is": False, "def fibonacci(n):\n": False, "Why is the sky blue?": True}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256}
ROTATIONS: list[dict[str, Any]] = [
    {"rope_theta": 500.0, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
    {"rope_scaling": {"type": "linear", "factor": 4.0}},
    {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
]


def continuation(model: Any, tokenizer: Any, text: str, chat: bool) -> dict[str, Any]:
    message = [{"role": "user", "content": text}]
    spelled = tokenizer.apply_chat_template(message, add_generation_prompt=True, tokenize=False) if chat else text
    tokens = tokenizer.encode(spelled, add_special_tokens=not chat)
    logits = model(torch.tensor([tokens])).logits[0, -1]
    sampled = [*logits.topk(32).indices.tolist(), *range(0, len(logits), 509)]
    greedy: list[int] = []
    for _ in range(16):
        greedy.append(int(model(torch.tensor([tokens + greedy])).logits[0, -1].argmax()))
    rounded = [round(logit, 4) for logit in logits[sampled].tolist()]
    answer = tokenizer.decode(greedy)
    return dict(text=text, chat=chat, tokens=tokens, sampled=sampled, logits=rounded, greedy=greedy, answer=answer)  # noqa: C408


def rotation(changes: dict[str, Any]) -> dict[str, Any]:
    config = transformers.LlamaConfig(head_dim=12, **json.loads(json.dumps(changes)))
    return {"config": changes, "frequencies": LlamaRotaryEmbedding(config).inv_freq.tolist()}


def main() -> None:
    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    passage = torch.tensor([tokenizer.encode((HERE / "passage.txt").read_text())])
    expected = {
        "source": f"{MODEL} (Apache-2.0), in transformers {transformers.__version__}",
        "perplexity": float(model(passage, labels=passage).loss.exp()),
        "prompts": [continuation(model, tokenizer, text, chat) for text, chat in PROMPTS.items()],
        "rotations": [rotation(changes) for changes in ROTATIONS],
    }
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
