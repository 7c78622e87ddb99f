"""Sentence embeddings on the CPU, with no key and no torch."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_uimcp._files import StrPath
from langchain_uimcp._fork import Lock, delay_fork
from langchain_uimcp.errors import ConfigError, missing_extra

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
PINNED_REVISIONS = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_CONNECT_SECONDS = 10
_MAX_THREADS = 8

_lock = Lock()
_models: dict[str, "_Model"] = {}


def local_extra_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))


class LocalEmbeddings(Embeddings):
    """Runs a mean-pooled ONNX sentence model, loaded on first use and shared within the process.

    Args:
        model: A Hugging Face repository, or a folder, with `tokenizer.json` and `model.onnx` or
            `model_quantized.onnx` (at its top or under `onnx/`). The default is all-MiniLM-L6-v2, 23 MB.
    """

    def __init__(self, model: StrPath = DEFAULT_MODEL) -> None:
        if not local_extra_installed():
            raise missing_extra("LocalEmbeddings", "local")
        self.model = str(model)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        """Return a vector for each text."""
        # One run each: a quantised model scales by the whole batch, so a text's vector would depend on its
        # neighbours. Without padding it is no slower.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS), "uimcp-embed") as pool:
            return list(pool.map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        """Return the vector of one query."""
        model = ModelLoader(self.model).load(download=True)
        with delay_fork():
            return model.embed(text)


@dataclass(frozen=True)
class ModelLoader:
    """Loads a model once for the whole process."""

    model: str

    def load(self, *, download: bool) -> "_Model":
        with _lock:
            if self.model not in _models:
                with delay_fork():
                    _models[self.model] = _Model(*_model_files(self.model, download))
            return _models[self.model]

    def load_in_background(self) -> None:
        """Load the model if it is on disk. Nothing is downloaded, so the thread always ends soon."""

        def load() -> None:
            with contextlib.suppress(Exception):  # first use tries again, and reports it
                self.load(download=False)

        if self.model not in _models:
            threading.Thread(target=load, name="uimcp-load").start()


class _Model:
    def __init__(self, tokenizer_file: Path, weights: Path) -> None:
        # Otherwise the import starts a telemetry thread, and a forked child hangs or aborts at exit without it.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_file(str(tokenizer_file))
        if hasattr(tokenizer, "compile"):  # 1.0 has another API, and transformers still needs an older one
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=_MAX_TOKENS)
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_padding()
            tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a forked child would inherit the session without its pool's threads
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def embed(self, text: str) -> list[float]:
        text = text[: 20 * _MAX_TOKENS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        values: list[float] = (vector / np.linalg.norm(vector)).tolist()
        return values


def _model_files(model: str, download: bool) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if folder.is_dir():
        found = _find(lambda name: folder / name if (folder / name).is_file() else None)
    else:  # what is on disk first, so that a start needs no network
        found = _find(lambda name: _cached(model, name))
        if found is None and download:
            found = _find(lambda name: _download(model, name))
    if found is None:
        raise ConfigError(
            f"No tokenizer.json and model.onnx could be had from {model!r}. Check the name and the network, "
            "or download the model and pass its folder: LocalEmbeddings('path/to/folder')."
        )
    return found


def _find(locate: Callable[[str], Path | None]) -> tuple[Path, Path] | None:
    tokenizer = locate("tokenizer.json")
    weights = tokenizer and next(filter(None, map(locate, _WEIGHTS)), None)
    return (tokenizer, weights) if tokenizer and weights else None


def _cached(repository: str, name: str) -> Path | None:
    """Read the hub's cache by its documented layout. Its client adds fork hooks on import, which a fork can split."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    try:
        revision = PINNED_REVISIONS.get(repository) or (folder / "refs/main").read_text().strip()
    except (OSError, ValueError):
        return None
    path = folder / "snapshots" / revision / name
    return path if path.is_file() else None


def _download(repository: str, name: str) -> Path | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    revision = PINNED_REVISIONS.get(repository)
    try:
        url = hf_hub_url(repository, name, revision=revision)
        get_hf_file_metadata(url, timeout=_CONNECT_SECONDS)  # a download retries for long
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception:  # the hub client's errors share no base class
        return None
