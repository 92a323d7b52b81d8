"""The model's tools. Each module defines a `Toolset`, and `scholiast.toolsets` registers them."""
