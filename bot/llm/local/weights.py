"""Downloads SmolLM3-3B and converts it to one 4-bit GGUF file."""

import json
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from huggingface_hub import constants, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from numpy.typing import NDArray

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
DOWNLOAD_NOTICE = (
    f"Downloading {REPOSITORY} (Apache-2.0) from huggingface.co: 6.2 GB, once. "
    "It is converted to one 1.9 GB file and the download is deleted. That needs 8 GB of free disk."
)
DOWNLOAD_SIZE_MB = 6168
TENSOR_COUNT = 326
MAX_METADATA_TIMEOUT_SECONDS = 86_400
_QuantizationType = gguf.GGMLQuantizationType


def install_weights(
    output_path: Path,
    on_download_progress: Callable[[int], None],
    on_conversion_progress: Callable[[int], None],
) -> None:
    """Download the model and convert it to the GGUF file `output_path`, unless that file exists.

    The file is created atomically, and an interrupted download resumes. The callbacks receive the megabytes
    downloaded and the number of tensors converted.
    """
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(output_path.with_suffix(".lock")):
        if output_path.exists():
            return
        download_directory = output_path.with_suffix(".download")
        _download_snapshot(download_directory, on_download_progress)
        convert_to_gguf(download_directory, download_directory / output_path.name, on_conversion_progress)
        (download_directory / output_path.name).rename(output_path)
        shutil.rmtree(download_directory)


def _download_snapshot(download_directory: Path, on_download_progress: Callable[[int], None]) -> None:
    """Download the model's files into `download_directory`.

    Progress is measured from the file sizes, because the hub's progress bars count files and need a terminal.
    """
    disable_progress_bars()
    # Users behind a caching mirror set HF_HUB_ETAG_TIMEOUT to years, which overflows poll()'s 32-bit milliseconds.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_METADATA_TIMEOUT_SECONDS)
    finished = threading.Event()

    def report_progress() -> None:
        while not finished.wait(0.5):
            with suppress(FileNotFoundError):  # the download renamed a partial file during the scan
                on_download_progress(
                    sum(path.stat().st_size for path in download_directory.rglob("*")) // 1_000_000
                )

    threading.Thread(target=report_progress, daemon=True).start()
    try:
        snapshot_download(
            REPOSITORY, local_dir=download_directory, allow_patterns=["*.safetensors", "*.json"]
        )
    finally:
        finished.set()


def convert_to_gguf(
    download_directory: Path, output_path: Path, on_conversion_progress: Callable[[int], None]
) -> None:
    """Quantize the safetensors files in `download_directory` and write them to the GGUF file `output_path`."""
    config = json.loads((download_directory / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output_path, "smollm3")
    _write_model_metadata(writer, config)
    _write_tokenizer_metadata(
        writer, config, json.loads((download_directory / "tokenizer.json").read_bytes())
    )
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    rotary_head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = [
        tensor
        for shard in sorted(download_directory.glob("*.safetensors"))
        for tensor in _read_tensors(shard)
    ]
    for converted_count, (name, bfloat16) in enumerate(tensors, 1):
        values = np.left_shift(bfloat16, 16, dtype=np.uint32).view(np.float32)
        if head_count := rotary_head_counts.get(name.split(".")[-2]):
            # Hugging Face keeps the two halves of a rotary pair apart; llama.cpp expects them to be adjacent.
            values = values[np.arange(len(values)).reshape(head_count, 2, -1).transpose(0, 2, 1).ravel()]
        precision = (
            _QuantizationType.F32
            if values.ndim == 1
            else _QuantizationType.Q8_0
            if "embed_tokens" in name
            else _QuantizationType.Q4_0
        )
        gguf_name = gguf_names.get_name(name, try_suffixes=[".weight"])
        assert gguf_name, name
        writer.add_tensor(gguf_name, gguf.quantize(values, precision), raw_dtype=precision)
        on_conversion_progress(converted_count)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read_tensors(shard: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    """Yield the name and the raw bfloat16 values of each tensor in `shard`.

    The file is read by offset, because the safetensors library cannot return bfloat16 as a numpy array.
    """
    with shard.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, and only BF16 weights can be converted")
        offset = data_start + entry["data_offsets"][0]
        yield name, np.asarray(np.memmap(shard, np.uint16, "r", offset, tuple(entry["shape"])))


def _write_model_metadata(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    setters: dict[str, Callable[[Any], None]] = {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "vocab_size": writer.add_vocab_size,
        "bos_token_id": writer.add_bos_token_id,
        "eos_token_id": writer.add_eos_token_id,
    }
    for field, setter in setters.items():
        setter(config[field])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _write_tokenizer_metadata(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    texts = [f"[unused{token_id}]" for token_id in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(texts)
    for text, token_id in tokenizer["model"]["vocab"].items():
        texts[token_id], types[token_id] = text, gguf.TokenType.NORMAL
    for added_token in tokenizer["added_tokens"]:
        texts[added_token["id"]] = added_token["content"]
        types[added_token["id"]] = (
            gguf.TokenType.CONTROL if added_token["special"] else gguf.TokenType.USER_DEFINED
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
