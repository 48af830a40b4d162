"""Encodes words by a frozen model of `transformers`. No other module imports that package."""

import functools
import importlib.util
import pathlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_MOST_PIECES = 512  # In a window, since attention takes time for their square.
_BATCH_PIECES, _TOKENIZED = 2048, 1024  # Pieces, and sequences, at a time.
_SAFE = {"trust_remote_code": False}
_BUSY = threading.Lock()  # A tokenizer serves one thread at a time.


def check_installed() -> None:
    """Raises, and says what to install, unless the extra is there."""
    if not all(map(importlib.util.find_spec, ("transformers", "torch", "diskcache"))):
        raise ValueError("a pretrained encoder needs: pip install 'structjax[embeddings]'")


def hub_revision(name: str) -> str:
    """Returns the commit that a model has on the hub, or offline in the hub's cache."""
    check_installed()
    import huggingface_hub

    try:
        return pathlib.Path(huggingface_hub.hf_hub_download(name, "config.json")).parent.name
    except (OSError, ValueError) as error:
        raise ValueError(
            f"embeddings={name!r} is no file, no folder, and no model that the Hugging Face hub "
            f"gives ({type(error).__name__})"
        ) from None


def depth(name: str, revision: str) -> int:
    """Returns how many hidden layers a model has above that of its input."""
    config = _transformers().AutoConfig.from_pretrained(name, revision=revision, **_SAFE)
    return config.num_hidden_layers


def encoded(
    name: str, revision: str, layer: int, sequences: Sequence[Sequence[str]]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each sequence's index and `[words, width]`, the mean of each word's pieces."""
    order = np.argsort([*map(len, sequences)], kind="stable")
    for some in np.split(order, range(_TOKENIZED, len(order), _TOKENIZED)):
        with _BUSY:
            tokenizer, model = _opened(name, revision, layer)
            pieces = _windows(tokenizer, model.config, [list(sequences[i]) for i in some])
        owners = pieces["overflow_to_sample_mapping"]
        left, sums = np.bincount(owners), {}
        for window, states in _states(model, layer, pieces["input_ids"]):
            own, words = owners[window], pieces.word_ids(window)
            if own not in sums:
                sums[own] = np.zeros((len(sequences[some[own]]), 1 + states.shape[1]), np.float32)
            places = [place for place, word in enumerate(words) if word is not None]
            counted = np.pad(states[places], ((0, 0), (1, 0)), constant_values=1)
            np.add.at(sums[own], [words[place] for place in places], counted)
            left[own] -= 1
            if not left[own]:
                counts, total = np.hsplit(sums.pop(own), [1])
                yield int(some[own]), total / counts.clip(1)


def _windows(tokenizer: Any, config: Any, sequences: list[list[str]]) -> Any:
    """Cuts sequences into windows of pieces, which overlap by a quarter."""
    words = list({word for sequence in sequences for word in sequence})
    alone = tokenizer(
        [[word] for word in words],
        is_split_into_words=True,
        add_special_tokens=False,
        verbose=False,
    )
    # The tokenizer drops a word such as a soft hyphen, which then needs a piece to stand for it.
    dropped = {word for word, ids in zip(words, alone["input_ids"], strict=True) if not ids}
    sequences = [["?" if word in dropped else word for word in own] for own in sequences]
    positions = getattr(config, "max_position_embeddings", _MOST_PIECES + 2) - 2  # RoBERTa skips 2.
    size = min(tokenizer.model_max_length, positions, _MOST_PIECES)
    windows = {"max_length": size, "stride": size // 4, "return_overflowing_tokens": True}
    return tokenizer(sequences, is_split_into_words=True, truncation=True, **windows)


def _states(model: Any, layer: int, windows: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each window's index and hidden states. Windows of like length share a batch."""
    import torch

    waiting = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    while waiting:
        count = max(1, _BATCH_PIECES // len(windows[waiting[0]]))
        batch, waiting = waiting[:count], waiting[count:]
        ids = [torch.tensor(windows[index], device=model.device) for index in batch]
        ids, mask = (
            torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            for rows in (ids, [*map(torch.ones_like, ids)])
        )
        with torch.inference_mode():
            found = model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        yield from zip(batch, found.hidden_states[layer].cpu().numpy(), strict=True)


@functools.lru_cache(1)
def _opened(name: str, revision: str, layer: int) -> tuple[Any, Any]:
    """Returns the tokenizer, and the model without the layers above `layer`. It runs no code."""
    transformers, pinned = _transformers(), {"revision": revision, **_SAFE}
    import torch

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        name, add_prefix_space=True, split_special_tokens=True, **pinned
    )
    model = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, dtype=torch.float32, **pinned
    )
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    for stack in list(model.modules()):
        if isinstance(stack, torch.nn.ModuleList) and len(stack) == model.config.num_hidden_layers:
            del stack[max(layer, 1) :]
            break
    return tokenizer, model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _transformers() -> Any:
    check_installed()
    import transformers

    transformers.logging.set_verbosity_error()  # It would list the weights of unused heads.
    transformers.logging.disable_progress_bar()
    return transformers
