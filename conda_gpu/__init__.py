"""Conda environments that compute on your NVIDIA GPU, or the reason why none can."""

__version__ = "0.1.0"
