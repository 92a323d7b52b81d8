"""The client for Anthropic, Google, OpenAI's Responses API and the other providers that pydantic-ai supports."""
