"""The local model, SmolLM3-3B, which runs on this machine's CPU and needs no API key."""
