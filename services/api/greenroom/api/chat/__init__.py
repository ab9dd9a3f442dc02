"""Reads requests and writes answers in OpenAI's chat completions format."""
