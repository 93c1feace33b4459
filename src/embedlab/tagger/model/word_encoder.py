"""A pretrained transformer under the tagger's network.

Each word is tokenised by itself, so that its subwords are known. Its vector is the mean of its
first and last subword's. A linear head maps that to an addition to the word's embedding, and to one
to its logits, so the transformer reaches the tags both through the LSTMs and directly.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from embedlab.encoders.batching import has_work_for_each_core, length_batches, on_every_core
from embedlab.encoders.files import ModelFiles
from embedlab.encoders.transformer import Transformer
from embedlab.io.weight_files import read_weights, write_weights
from embedlab.jit.compiler import Floats, Ids
from embedlab.tagger.data.example import composed
from embedlab.tagger.model.features import CACHED_WORDS

_FOLDER, _HEAD = "transformer", "transformer_head.safetensors"
_MAX_WINDOW = 256
_FIRST_SUBWORDS, _LAST_SUBWORDS = 5, 1
"""A longer word, such as a URL, keeps only these. The rest would cost time, and say little."""
_HEAD_GAIN = 0.25
"""This slows the head's learning, since its input is wider than that of the other layers."""


class _Windows(NamedTuple):
    """Some sentences as the transformer's input rows. A long sentence has several."""

    rows: list[list[int]]
    row_of: Ids
    """The row in which each word's first and last subword are read, [2, words]."""
    column_of: Ids


class WordEncoder(nn.Module):
    """Maps sentences to the `width` numbers that the tagger adds for each word."""

    def __init__(self, transformer: Transformer, width: int) -> None:
        super().__init__()
        self.transformer, self.network = transformer, transformer.network
        self.head = nn.Linear(self.network.config.hidden_size, width)
        self._subwords: dict[str, list[int]] = {}
        sample = transformer.tokenizer("a", return_special_tokens_mask=True)
        ids, is_special = sample["input_ids"], sample["special_tokens_mask"]
        self._prefix = ids[: is_special.index(0)]
        self._suffix = ids[len(ids) - is_special[::-1].index(0) :]
        self._window = min(transformer.max_tokens, _MAX_WINDOW) - sum(is_special)

    def forward(self, sentences: Sequence[Sequence[str]], dropout: Tensor) -> Tensor:
        """Return [words, width] in training. `dropout` is a mask [words, hidden size]."""
        windows = self._windows(sentences)
        device = self.head.weight.device
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            states = self._states(windows.rows)
        places = torch.from_numpy(windows.row_of * states.shape[1] + windows.column_of).to(device)
        chosen = states.flatten(0, 1).index_select(0, places.flatten()).float()
        found: Tensor = self.head(_HEAD_GAIN * dropout * chosen.unflatten(0, (2, -1)).mean(dim=0))
        return found

    def encode(self, sentences: Sequence[Sequence[str]]) -> Floats:
        """Return [words, width] for tagging, in batches of rows of equal length."""
        windows, device = self._windows(sentences), self.head.weight.device
        lengths = np.array([len(row) for row in windows.rows])
        starts = lengths.cumsum() - lengths
        states = np.empty((lengths.sum(), self.head.in_features), np.float32)

        @torch.inference_mode()
        def fill(batch: Ids) -> None:
            found = self._states([windows.rows[row] for row in batch]).cpu().numpy()
            for row, values in zip(batch, found, strict=True):
                states[starts[row] : starts[row] + lengths[row]] = values[: lengths[row]]

        run = on_every_core if has_work_for_each_core(lengths, device) else map
        for _ in run(fill, length_batches(lengths, device)):
            pass
        means = states[starts[windows.row_of] + windows.column_of].mean(axis=0)
        with torch.inference_mode():
            return np.asarray(self.head(_HEAD_GAIN * torch.from_numpy(means).to(device)).cpu())

    def count_subwords(self, words: Sequence[str]) -> int:
        """Return the number of subwords that the transformer reads for a sentence."""
        return sum(map(len, self._tokenise(words)))

    def _states(self, rows: list[list[int]]) -> Tensor:
        ids, mask = (part.to(self.head.weight.device) for part in self.transformer.padded(rows))
        states: Tensor = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        return states

    def _windows(self, sentences: Sequence[Sequence[str]]) -> _Windows:
        """Cut long sentences into overlapping windows, and read each subword near a middle."""
        rows: list[list[int]] = []
        row_of, column_of = [], []
        window, stride = self._window, self._window // 2
        for words in sentences:
            subwords = self._tokenise(words)
            ids, sizes = list(chain(*subwords)), np.array(list(map(len, subwords)), np.int64)
            places = np.stack([sizes.cumsum() - sizes, sizes.cumsum() - 1])
            last_start = max(len(ids) - window, 0)
            starts = np.append(np.arange(0, last_start, stride), last_start)
            chosen = ((places - stride // 2) // stride).clip(0, len(starts) - 1)
            row_of.append(len(rows) + chosen)
            column_of.append(len(self._prefix) + places - starts[chosen])
            rows += [self._prefix + ids[start : start + window] + self._suffix for start in starts]
        return _Windows(rows, np.concatenate(row_of, axis=1), np.concatenate(column_of, axis=1))

    def _tokenise(self, words: Sequence[str]) -> list[list[int]]:
        """Return each word's subwords. One that the tokenizer erases gets the unknown token."""
        if len(self._subwords) > 4 * CACHED_WORDS:
            self._subwords = {}
        known, tokenizer = self._subwords, self.transformer.tokenizer
        if new := [word for word in dict.fromkeys(words) if word not in known]:
            # The space marks the start of a word, for tokenizers such as RoBERTa's.
            texts = [f" {composed(word)[:100]}" for word in new]
            found = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)
            for word, ids in zip(new, found["input_ids"], strict=True):
                kept = ids[:_FIRST_SUBWORDS] + ids[_FIRST_SUBWORDS:][-_LAST_SUBWORDS:]
                known[word] = kept or [tokenizer.unk_token_id or 0]
        return [known[word] for word in words]

    def save(self, folder: Path) -> None:
        """Write the fine-tuned transformer and the head into a tagger's folder."""
        self.transformer.save(folder / _FOLDER)
        write_weights(folder / _HEAD, self.head)

    @classmethod
    def load(cls, folder: Path, manifest: Mapping[str, Any], width: int) -> Self:
        """Read what `save` wrote. The manifest says which model it started from."""
        files = ModelFiles(folder / _FOLDER, manifest["encoder_name"], manifest["encoder_revision"])
        encoder = cls(Transformer.load(files), width)
        read_weights(folder / _HEAD, encoder.head, "layer")
        return encoder


def _has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` multiplies bfloat16 in hardware. Emulating it is slower."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
