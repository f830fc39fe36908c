"""From a hub name or a folder to weights. What the decoder lacks is refused by name."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which most checkpoints come)
import numpy as np
import psutil
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from engine import architecture, arithmetic, template
from engine.architecture import Unsupported
from engine.model import Layer, Linear, Model, Weights
from engine.rope import ORIGINAL_CONTEXT, read_rope
from engine.settings import number, section
from grader.core.errors import UsageError
lazy from engine.hub import download

Keep = Callable[[np.ndarray], Weights]

WEIGHTS = "model*.safetensors"
FLOATS = ("F32", "F16", "BF16", "F64")
# Settings of which the decoder knows one value, and what any other would ask for.
FIXED = {
    "partial_rotary_factor": (1, "RoPE on a part of each head"),
    "rope_interleaved": (False, "the interleaved RoPE layout"),
    "hidden_act": ("silu", "another activation than SiLU"),
    "quantization_config": (None, "quantised weights"),
}


class Checkpoint:
    """Opening one fetches only its small files, so that a refusal comes before the download."""

    def __init__(self, name: str) -> None:
        self._name = name
        folder = self._fetch("config.json", "generation_config.json", "tokenizer.json")
        config = architecture.read_config(folder)
        self.shape = architecture.from_config(config)
        rope = section(config, "rope_scaling") or section(config, "rope_parameters")
        for key, (known, feature) in FIXED.items():
            if (value := (config | rope).get(key)) not in (None, known):
                raise Unsupported(f"it uses {feature} ({key} is {json.dumps(value)[:40]})")
        self._eps = number(config, "rms_norm_eps", 1e-6)
        self.context = int(number(config, "max_position_embeddings", 2048))
        if ORIGINAL_CONTEXT in config:  # for this key alone, transformers prefers the outer one
            rope = rope | {ORIGINAL_CONTEXT: config[ORIGINAL_CONTEXT]}
        self.rope = read_rope(config | rope, self.shape.head_dim, self.context)

        if (extra := folder / "generation_config.json").exists():
            config |= architecture.read_config(extra)
        self.stops = set(np.ravel(config.get("eos_token_id", [])).tolist())
        try:
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing narrower
            raise Unsupported(f"tokenizer.json cannot be read: {error}") from None
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeError:
            raise UsageError("the prompt is not UTF-8 text") from None
        # Unlike encode, this lets other threads run meanwhile.
        (encoded,) = self.tokenizer.encode_batch([text], add_special_tokens=add_special_tokens)
        ids: list[int] = encoded.ids
        if not ids:
            raise UsageError("the prompt is empty")
        return ids

    def text_after(self, prompt: list[int]) -> Callable[[int], str]:
        """Token by token, by the library, until module 11 passes."""
        stream = DecodeStream(prompt, skip_special_tokens=True)
        return lambda token: stream.step(self.tokenizer, token) or ""

    def chat_template(self) -> template.ChatTemplate:
        return template.ChatTemplate(self._fetch(*template.FILES))

    def load(self, keep: Keep, precision: str = "float32") -> Model:
        """`keep` converts each tensor as it is read, so that the model is never held twice."""
        needed = arithmetic.BYTES_PER_WEIGHT[precision] * arithmetic.parameters(self.shape)
        if needed > (memory := psutil.virtual_memory().total):
            raise Unsupported(
                f"it takes {needed / 1e9:.0f} GB in {precision}; "
                f"this machine has {memory / 1e9:.0f}"
            )
        if not (files := sorted(self._fetch(WEIGHTS).glob(WEIGHTS))):
            raise Unsupported(f"it has no {WEIGHTS}")
        try:
            with ExitStack() as stack:
                opened = [stack.enter_context(safe_open(file, "numpy")) for file in files]
                names = {name: file for file in opened for name in file.offset_keys()}
                return self._assemble(Tensors(names), keep)
        except SafetensorError as error:
            raise Unsupported(f"its weights are damaged: {error}") from None

    def _assemble(self, tensors: Tensors, keep: Keep) -> Model:
        shape, take = self.shape, tensors.take
        projections = {one.name: one for one in arithmetic.layer_projections(shape)}

        def kept(name: str, *sizes: int) -> Weights:
            return keep(take(name, *sizes))

        def stacked(block: str, *names: str) -> Linear:
            parts = [projections[f"{name}_proj"] for name in names]
            W = np.vstack([take(f"{block}.{p.name}.weight", p.outputs, p.inputs) for p in parts])
            b = [take(f"{block}.{p.name}.bias", p.outputs) for p in parts if p.has_bias]
            return keep(W), keep(np.hstack(b)) if b else None

        def layer(at: str) -> Layer:
            q_norm, k_norm = (
                kept(f"{at}.self_attn.{x}_norm.weight", shape.head_dim) if shape.qk_norm else None
                for x in "qk"
            )
            return Layer(
                attention_norm=kept(f"{at}.input_layernorm.weight", shape.d_model),
                qkv=stacked(f"{at}.self_attn", "q", "k", "v"),
                q_norm=q_norm,
                k_norm=k_norm,
                o=stacked(f"{at}.self_attn", "o"),
                mlp_norm=kept(f"{at}.post_attention_layernorm.weight", shape.d_model),
                gate_up=stacked(f"{at}.mlp", "gate", "up"),
                down=stacked(f"{at}.mlp", "down"),
            )

        table = lm_head = kept("model.embed_tokens.weight", shape.vocabulary, shape.d_model)
        if not shape.tied or "lm_head.weight" in tensors.left:
            lm_head = kept("lm_head.weight", shape.vocabulary, shape.d_model)
        layers = [layer(f"model.layers.{index}") for index in range(shape.layers)]
        final_norm = kept("model.norm.weight", shape.d_model)
        # Old checkpoints store RoPE's frequencies, which rope_tables computes.
        if unused := [name for name in tensors.left if not name.endswith("inv_freq")]:
            raise Unsupported(f"the decoder has no place for its tensor {unused[0]}")
        return Model(shape, self.context, self._eps, self.rope, table, layers, final_norm, lm_head)

    def _fetch(self, *patterns: str) -> Path:
        if (folder := Path(self._name).expanduser()).is_dir():
            return folder
        return download(self._name, patterns)


class Tensors:
    """The tensors that are still in their files."""

    def __init__(self, files: dict[str, Any]) -> None:
        self.left = files

    def take(self, name: str, *shape: int) -> np.ndarray:
        if not (file := self.left.pop(name, None)):
            raise Unsupported(f"its tensor {name} is missing")
        stored = file.get_slice(name)
        if stored.get_dtype() not in FLOATS:
            raise Unsupported(f"it uses quantised weights ({name} is {stored.get_dtype()})")
        if (found := tuple(stored.get_shape())) != shape:
            raise Unsupported(f"{name} is {found}, but its config asks for {shape}")
        return np.asarray(file.get_tensor(name), np.float32)
