"""Speech, print and handwriting: from frames to tokens that are not aligned with them, by CTC."""

__path__ = __import__("pkgutil").extend_path(__path__, __name__)  # see pyrnn/__init__.py

from pyrnn.transcription.transcriber import Transcriber

__all__ = ["Transcriber"]
