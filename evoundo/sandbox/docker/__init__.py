"""The backend that runs the helper in a container."""
