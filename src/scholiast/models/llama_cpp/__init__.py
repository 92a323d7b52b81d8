"""A GGUF model that runs on this machine, in a llama.cpp server that is started automatically."""
