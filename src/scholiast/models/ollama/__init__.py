"""Ollama's native API. Its chat-completions endpoint cannot set the context window, and silently drops messages."""
