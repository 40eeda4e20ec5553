"""Whether a saved model can use the device that it was asked to run on."""

from graphrec.config import Config, configure
from graphrec.errors import GraphrecError


def check_device(device: str, config: Config) -> None:
    """Refuse a name that is no device, and a GPU for a model that would not use it."""
    if configure(device=device).device.startswith("cuda") and not config.takes_embedding:
        raise GraphrecError(f"{config.title} runs on the CPU only; leave out --device {device}")
