"""Each library as its own documentation uses it. Nothing here knows of Fusewright."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download

from ..zoo.text import passages

Job = Callable[[str], Any]
"""Takes a text, and gives what the library makes of it."""


def sentences() -> list[str]:
    return [sentence.strip(". ") + "." for sentence in passages()[0].split(". ")]


def embedding() -> Job:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx")
    return lambda text: model.encode(text.split("\n"))


def speech() -> Job:
    """The random ops still run, but are scaled by zero, so that two runtimes give the same sound."""
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (name, f"{name}.json")))
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda text: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, config)])[None]


def transcription() -> Job:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import WhisperProcessor

    from ..zoo.speech import speak

    files = ["*.json", "*.txt", "onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
    folder = snapshot_download("Xenova/whisper-tiny", allow_patterns=files)
    processor = WhisperProcessor.from_pretrained(folder)
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, subfolder="onnx", use_merged=True)
    rate = processor.feature_extractor.sampling_rate
    recording = cache(lambda text: speak(text, rate))

    def transcribe(text: str) -> Any:
        features = processor(recording(text), sampling_rate=rate, return_tensors="pt").input_features
        return processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)[0]

    return transcribe
