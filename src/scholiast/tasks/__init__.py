"""The task queue that distributes work to other machines."""
