"""The rule on packages: importing a forbidden one is free, and using it fails that call."""

import builtins
import sys
from typing import Any


class ForbiddenImport(BaseException):
    """Not an Exception, so that it passes through the learner's own handlers."""


class ImportRule:
    def __init__(self, allowed: tuple[str, ...], banned: tuple[str, ...]) -> None:
        self._allowed = {*allowed, *sys.stdlib_module_names}
        self._banned = banned
        # While the file loads, a use only makes another placeholder. So a decorator or a constant
        # from a forbidden package fails the functions that depend on it, and no others.
        self.loading = True
        self.violation: ForbiddenImport | None = None
        for name in banned:
            parent, _, child = name.rpartition(".")
            setattr(sys.modules[parent], child, Placeholder(name, self))
            sys.modules[name] = getattr(sys.modules[parent], child)

    def forbids(self, name: str) -> bool:
        banned = any(f"{name}.".startswith(f"{prefix}.") for prefix in self._banned)
        return banned or name.partition(".")[0] not in self._allowed

    def learners_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """Stands for `__import__` in the learner's file alone."""
        if not level and not self.forbids(name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        name = "." * level + name
        module = Placeholder(name, self)
        if fromlist:
            vars(module).update({item: module for item in fromlist}, __all__=())
            return module
        top, *inner = name.split(".")
        vars(module).update({part: module for part in inner})
        return module if self.forbids(top) else builtins.__import__(top)

    def use(self, placeholder: Placeholder) -> Placeholder:
        if self.loading:
            return placeholder
        self.violation = ForbiddenImport(placeholder._package)
        raise self.violation


class Placeholder:
    """What the learner's file gets in place of a forbidden package."""

    def __init__(self, package: str, rule: ImportRule) -> None:
        self._package = package
        self._rule = rule

    def _use(self, *args: Any, **kwargs: Any) -> Any:
        return self._rule.use(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and self._rule.loading:
            raise AttributeError(name)  # typing and dataclasses probe annotations this way
        return self._use()

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return (type("Forbidden", (), {"__init__": lambda *args, **kwargs: self._use()}),)

    def __iter__(self) -> Any:
        raise ForbiddenImport(self._package)

    __call__ = __getitem__ = __instancecheck__ = __or__ = __ror__ = __neg__ = _use
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _use
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _use
    __array__ = __float__ = __index__ = __enter__ = __exit__ = __iter__
