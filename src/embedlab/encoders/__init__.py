"""Pretrained text encoders from Hugging Face, which graphs, taggers and vectors share."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
