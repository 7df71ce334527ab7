"""From data as users hold it to arrays for the core, and back."""

__path__ = __import__("pkgutil").extend_path(__path__, __name__)  # see pyrnn/__init__.py
