"""One model trained with one seed and scored on test, kept on disk once it has finished."""

import json
import logging
import re
import time
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from graphrec import registry
from graphrec.config import Config
from graphrec.data.splits import Split
from graphrec.files import checksum, replacing
from graphrec.nn.devices import pick_device
from graphrec.training.loop import Trainer

logger = logging.getLogger("graphrec")


@dataclass(frozen=True, eq=False)
class Run:
    test_logits: np.ndarray
    validation_auc: float
    epochs: float
    seconds: float


def run(parts: Split, config: Config) -> Run:
    started = time.perf_counter()
    trainer = Trainer(parts.train, config)
    peak = trainer.fit(parts.validation)
    seconds = time.perf_counter() - started
    assert peak.validation_auc is not None
    return Run(
        trainer.ranker.predict(parts.test.examples), peak.validation_auc, peak.epoch, seconds
    )


@dataclass(frozen=True)
class RunCache:
    """Finished runs on one log. Other events, settings or code lead to other files."""

    folder: Path
    log_fingerprint: str

    def get(self, config: Config) -> Run | None:
        try:
            with safe_open(self._path(config), "numpy") as file:
                return Run(file.get_tensor("test_logits"), **json.loads(file.metadata()["facts"]))
        except (OSError, SafetensorError):
            return None

    def put(self, config: Config, finished: Run) -> None:
        facts = dict(vars(finished))
        logits = {"test_logits": facts.pop("test_logits")}
        try:
            with replacing(self._path(config)) as partial:
                partial.write_bytes(save(logits, {"facts": json.dumps(facts)}))
        except OSError as error:
            logger.warning(f"this run cannot be kept for later: {error}")

    def _path(self, config: Config) -> Path:
        settings = config.model_dump_json(exclude={"read", "device"})
        key = f"{self.log_fingerprint} {settings} {pick_device(config.device).type}"
        key += " ".join(map(checksum, config.embedding_recipe().files())) + _code()
        return self.folder / f"{xxhash.xxh3_128_hexdigest(key.encode())}.safetensors"


@cache
def _code() -> str:
    """A digest of the library and its plugins, which may change under one version number."""
    paths = {entry.path for group in registry.ALL for entry in group.entries}
    sources: list[Path] = []
    for spec in filter(None, map(find_spec, sorted({re.split("[.:]", p)[0] for p in paths}))):
        folders = map(Path, spec.submodule_search_locations or ())
        in_package = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
        sources += in_package or ([Path(spec.origin)] if spec.has_location and spec.origin else [])
    return "".join(checksum(path) for path in sources if path.parent.name != "cli")
