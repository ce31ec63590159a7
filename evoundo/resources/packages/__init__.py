"""Installed packages: virtual environments and `node_modules`, with the manifests and lock files beside them."""
