"""Compute the vectors of texts, in batches of equal length, on every core or on a GPU."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from embedlab.encoders.batching import (
    Positions,
    has_work_for_each_core,
    length_batches,
    on_every_core,
)
from embedlab.encoders.files import ModelFiles
from embedlab.encoders.pooling import Pooling
from embedlab.encoders.transformer import Transformer
from embedlab.io.json_files import read_json


class _InputConfig(BaseModel):
    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False


class TextNetwork:
    """A transformer with its pooling, on a device."""

    def __init__(self, files: ModelFiles, device: torch.device) -> None:
        self._transformer, self._device = Transformer.load(files), device
        self._transformer.network.to(device)
        self._pooling = Pooling(files, self._transformer.network.config).to(device)
        path = files.folder / "sentence_bert_config.json"
        config = read_json(path, _InputConfig) if path.exists() else _InputConfig()
        self._lowercases = config.do_lower_case
        self._max_tokens = config.max_seq_length or self._transformer.max_tokens

    def encode(
        self, texts: Sequence[str], prompt: str, progress: Callable[[int], None]
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Return the vectors [texts, dim], and which texts were truncated [texts].

        `progress` is called with the number of texts that are done.
        """
        token_ids, is_truncated = self._tokenise([prompt + text for text in texts])
        prompt_tokens = self._count_prompt_tokens(prompt)
        lengths = np.array([len(ids) for ids in token_ids])
        batches = length_batches(lengths, self._device)
        in_bulk = has_work_for_each_core(lengths, self._device)
        network = self._bulk_network if in_bulk else self._transformer.network

        @torch.inference_mode()
        def vectors_of(batch: Positions) -> NDArray[np.float32]:
            padded = self._transformer.padded([token_ids[position] for position in batch])
            ids, mask = (tensor.to(self._device) for tensor in padded)
            tokens = network(input_ids=ids, attention_mask=mask).last_hidden_state
            return np.asarray(self._pooling(tokens, mask, prompt_tokens).cpu().numpy())

        parts, done = [], 0
        results = on_every_core(vectors_of, batches) if in_bulk else map(vectors_of, batches)
        for part in results:
            parts.append(part)
            done += len(part)
            progress(done)
        return np.concatenate(parts)[np.concatenate(batches).argsort()], is_truncated

    @cached_property
    def _bulk_network(self) -> torch.nn.Module:
        """Return the faster network. A few texts would not repay the loading of its kernels."""
        from embedlab.encoders.int16_linear import with_int16_layers

        return with_int16_layers(self._transformer.network)

    def _tokenise(self, texts: list[str]) -> tuple[list[list[int]], NDArray[np.bool_]]:
        """Return each text's token ids, truncated to the model's limit, and which ones were."""
        # Allowing one token too many shows which texts are over the limit.
        token_ids = self._token_ids(texts, self._max_tokens + 1)
        is_truncated = np.array([len(ids) > self._max_tokens for ids in token_ids])
        for position in np.flatnonzero(is_truncated):
            (token_ids[position],) = self._token_ids([texts[position]], self._max_tokens)
        return token_ids, is_truncated

    def _token_ids(self, texts: list[str], limit: int) -> list[list[int]]:
        if self._lowercases:
            texts = [text.lower() for text in texts]
        tokenizer = self._transformer.tokenizer
        found = tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
        # A tokenizer without special tokens, such as GPT-2's, gives none for an empty text.
        return [ids or [tokenizer.eos_token_id or 0] for ids in found]

    def _count_prompt_tokens(self, prompt: str) -> int:
        """Return how many of a text's first tokens belong to `prompt`, with the start token."""
        if not prompt:
            return 0
        (ids,) = self._token_ids([prompt], self._max_tokens)
        return len(ids) - (ids[-1] in self._transformer.tokenizer.all_special_ids)
