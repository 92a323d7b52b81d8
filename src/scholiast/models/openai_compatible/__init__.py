"""The client for chat-completions servers. It uses no SDK, because importing one takes longer than a whole run."""
