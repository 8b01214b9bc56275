"""Ways to drive the engine. The names in `__init__.pyi` are public; submodules are not."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
