"""ONNX Runtime's functions that concern the whole process."""

from . import settings

CPU_PROVIDER = "CPUExecutionProvider"


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this follows."""
    return "1.32.0"


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_seed(seed: int) -> None:
    """Seeds the random ops of the sessions that are made from now on."""
    settings.current.options["seed"] = seed % 2**64


def _accept(*arguments: object, **options: object) -> None:
    """Fusewright has no log, no telemetry and no libraries to load."""


set_default_logger_severity = set_default_logger_verbosity = _accept
disable_telemetry_events = enable_telemetry_events = preload_dlls = _accept
