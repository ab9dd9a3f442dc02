"""OpenAI's chat completions format, in and out."""
