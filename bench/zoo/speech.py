"""The recipe for speech recognition, with audio spoken by espeak-ng."""

import io
import shutil
import subprocess
import wave

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy.signal import resample_poly

from .export import BATCH_AXIS, Recipe
from .text import passages

_WORDS = 80  # Nearly fills Whisper's 30-second window.


def whisper_encoder(repository: str) -> Recipe:
    module = transformers.AutoModel.from_pretrained(repository).encoder
    return audio_encoder(module, spoken_features(repository, passages()))


def audio_encoder(module: torch.nn.Module, features: NDArray[np.float32]) -> Recipe:
    return Recipe(
        module,
        lambda model, mel: [model(mel).last_hidden_state],
        inputs={"input_features": BATCH_AXIS},
        outputs={"last_hidden_state": BATCH_AXIS},
        feeds=[{"input_features": features}],
    )


def spoken_features(repository: str, texts: list[str]) -> NDArray[np.float32]:
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    rate = extractor.sampling_rate
    clips = [speak(" ".join(text.split()[:_WORDS]), rate) for text in texts]
    return np.asarray(extractor(clips, sampling_rate=rate, return_tensors="np").input_features, dtype=np.float32)


def speak(text: str, rate: int) -> NDArray[np.float32]:
    if shutil.which("espeak-ng") is None:
        raise RuntimeError("the speech inputs need the program espeak-ng; install it with the system's package manager")
    spoken = subprocess.run(["espeak-ng", "--stdout", text], check=True, stdout=subprocess.PIPE).stdout
    with wave.open(io.BytesIO(spoken)) as audio:
        samples = np.frombuffer(audio.readframes(audio.getnframes()), dtype="<i2") / 32768
        return np.asarray(resample_poly(samples, rate, audio.getframerate()), dtype=np.float32)
