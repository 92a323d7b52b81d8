"""Chat models: provider-neutral messages, the `Model` protocol, its clients, and budgets."""
