"""Opens a folder as a model of `transformers`, and refuses one that did not load whole.

No other module imports that package. It is only ever given a folder, so it makes no request.
"""

import contextlib
import functools
import importlib.util
import pathlib
from collections.abc import Iterator
from typing import Any

from structjax.host import forking

_PACKAGES = ("transformers", "torch", "diskcache")
_SAFE = {"trust_remote_code": False, "local_files_only": True}


def check_installed() -> None:
    """Raises, and says what to install, unless the extra is there."""
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        raise ValueError(
            f"a pretrained encoder needs more packages: pip install {' '.join(_PACKAGES)}, or in "
            "a clone of structjax, pip install '.[embeddings]'"
        )


def depth(folder: pathlib.Path) -> int:
    """Returns how many hidden layers a model has above that of its input."""
    config = _config(folder)
    with _refused(folder, f"a model of the type {config.model_type} has no stack of layers"):
        return config.num_hidden_layers


@functools.lru_cache(4)  # A server may switch among a few models.
def opened(folder: pathlib.Path, revision: str, layer: int | None) -> tuple[Any, Any]:
    """Returns the tokenizer, and the model without the layers above `layer`. It runs no code.

    With a `layer`, the tokenizer is set up for lists of words. With None, the model is whole and
    the tokenizer takes raw text. `revision` only tells the folder's contents from earlier ones.
    """
    forking.keep_torch_usable()
    transformers, config = _transformers(), _config(folder)
    import torch

    tokenizer = _tokenizer(folder, config, of_words=layer is not None)
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    loader = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
    # Weights must be able to have gradients, even if the caller has switched those off.
    with torch.inference_mode(False), torch.enable_grad():
        with _refused(folder, "its weights cannot be loaded"):
            whole, report = loader.from_pretrained(
                folder,
                config=config,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # The report then names them.
                **_SAFE,
            )
        with _refused(folder, f"a model of the type {config.model_type} does not encode text"):
            model = whole.get_encoder() if whole.config.is_encoder_decoder else whole
            states = _cut_and_tried(model.eval(), layer)
            rows = model.get_input_embeddings().weight.shape[0]
        unloaded = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        needed = _used_by(states, whole, unloaded)
    with _refused(folder):
        if needed:
            others = sorted(report["unexpected_keys"])
            raise ValueError(
                f"{len(needed)} of its weights are missing or of the wrong shape, such as "
                f"{needed[0]}" + (f", and it has others, such as {others[0]}" if others else "")
            )
        if not states.isfinite().all():
            raise ValueError("its weights give vectors that are not finite")
        if (pieces := max(_ordinary_ids(tokenizer)) + 1) > rows:
            raise ValueError(f"its tokenizer has {pieces:,} pieces, and its model only {rows:,}")
    return tokenizer, model.to("cuda" if torch.cuda.is_available() else "cpu")


def states_of(model: Any, layer: int | None, ids: Any, mask: Any) -> Any:
    """Returns `[sequences, pieces, width]`: a hidden layer, or for None the model's output."""
    found = model(input_ids=ids, attention_mask=mask, output_hidden_states=layer is not None)
    return found.last_hidden_state if layer is None else found.hidden_states[layer]


def _config(folder: pathlib.Path) -> Any:
    """Returns the model's settings, or those of its text encoder if it also takes images."""
    transformers = _transformers()
    with _refused(folder, "its config.json cannot be used"):
        config = transformers.AutoConfig.from_pretrained(folder, **_SAFE)
    return getattr(config, "text_config", None) or config


def _tokenizer(folder: pathlib.Path, config: Any, *, of_words: bool) -> Any:
    """Opens a model's tokenizer, which must be able to map pieces to words."""
    settings = {"add_prefix_space": True, "split_special_tokens": True} if of_words else {}
    with _refused(folder, f"the tokenizer of this {config.model_type} model cannot be loaded"):
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder, **settings, **_SAFE)
    with _refused(folder):
        if not tokenizer.is_fast:
            raise ValueError(
                f"its tokenizer, {type(tokenizer).__name__}, is not a fast one, and so cannot tell "
                "which word a piece belongs to"
            )
        # Without its files, transformers makes up a tokenizer that knows no word.
        files = set(tokenizer.vocab_files_names.values()) - {"tokenizer.json"}
        has_files = bool(files) and all((folder / name).exists() for name in files)
        if not (has_files or (folder / "tokenizer.json").exists()) or not _ordinary_ids(tokenizer):
            raise ValueError(
                "its tokenizer's vocabulary is missing: add it with tokenizer.save_pretrained"
            )
    return tokenizer


def _ordinary_ids(tokenizer: Any) -> set[int]:
    return set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)


def _cut_and_tried(model: Any, layer: int | None) -> Any:
    """Drops the layers above `layer` where the model allows it, and returns a trial's states."""
    import torch

    def trial() -> Any:
        ids = torch.arange(8)[None]
        if (states := states_of(model, layer, ids, torch.ones_like(ids))).shape[:-1] != ids.shape:
            raise ValueError("it has no vector for each piece")
        return states

    if layer is None:
        return trial()
    for stack in model.modules():
        if isinstance(stack, torch.nn.ModuleList) and len(stack) == model.config.num_hidden_layers:
            above = stack[max(layer, 1) :]
            del stack[max(layer, 1) :]
            try:
                return trial()
            except IndexError:  # Some models, such as XLM, count their layers themselves.
                stack.extend(above)
                break
    return trial()


def _used_by(states: Any, model: Any, names: set[str]) -> list[str]:
    """Returns which of the named weights the states depend on, unlike a pooler's or a decoder's."""
    import torch

    every = model.named_parameters(remove_duplicate=False)
    if not (weights := {name: weight.requires_grad_() for name, weight in every if name in names}):
        return []
    gradients = torch.autograd.grad(states.sum(), list(weights.values()), allow_unused=True)
    return [name for name, found in zip(weights, gradients, strict=True) if found is not None]


@contextlib.contextmanager
def _refused(folder: pathlib.Path, cause: str | None = None) -> Iterator[None]:
    """Turns whatever goes wrong into a refusal that names the folder."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Each model and each file format raises errors of its own.
        detail = str(error).strip().partition("\n")[0]
        cause = f"{cause} ({type(error).__name__}: {detail})" if cause else detail
        raise ValueError(f"{folder} cannot serve as embeddings: {cause}") from None


def _transformers() -> Any:
    """Imports `transformers`, and silences it."""
    check_installed()
    import transformers

    transformers.logging.set_verbosity_error()  # It would list the weights of unused heads.
    transformers.logging.disable_progress_bar()
    return transformers
