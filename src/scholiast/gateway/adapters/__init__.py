"""One module for each messaging service. Each defines `create_adapter(settings)`."""
