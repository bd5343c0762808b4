"""Wraps one method so that other libraries can wrap and unwrap it too, before and after."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType, MethodType
from typing import Any

from wrapt import FunctionWrapper, register_post_import_hook

from ocp_integrations.shim import guarded

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]

_DEEPEST_CHAIN = 100
_OWN_FUNCTION = "_ocp_wrapper"


class Hook:
    """A library's own hook that cannot be unregistered, with a switch that works like a `Patch`'s."""

    is_on = _is_registered = False

    def apply(self) -> None:
        self.is_on = True
        if not self._is_registered:
            self._is_registered = True
            self.register()

    def remove(self) -> None:
        self.is_on = False

    def register(self) -> None:
        raise NotImplementedError


class Patch:
    """A wrapper for `module.owner.method`, put on when that module is imported. It imports nothing.

    `unless` is a fast path for a busy synchronous method. A call skips the wrapper if `unless` is true of its
    first argument or, with no arguments, of its object.
    """

    def __init__(
        self,
        module: str,
        owner: str,
        method: str,
        wrapper: Wrapper,
        unless: Callable[[Any], bool] | None = None,
    ) -> None:
        self.module, self._owner, self._method, self._wrapper = module, owner, method, wrapper
        self._unless = unless
        self._is_on = self._awaits_import = self._is_inherited = False
        self._class: Any = None
        self._outermost: object = None  # what the class held when we last found our wrapper there

    def apply(self) -> None:
        """Put the wrapper on, or back on if the removal of a mock took it off. This is cheap to repeat."""
        self._is_on = True
        if self._class is not None:
            if vars(self._class).get(self._method) is not self._outermost:
                self._wrap(self._class)
        elif not self._awaits_import:
            self._awaits_import = True
            register_post_import_hook(self._imported, self.module)

    def remove(self) -> None:
        """Take the wrapper off.

        If another library's function has closed over it, it stays and does nothing.
        """
        self._is_on, self._outermost = False, self
        above: Any = None
        current: Any = vars(self._class).get(self._method) if self._class else None
        while isinstance(current, FunctionWrapper) and not self._is_ours(current):
            above, current = current, current.__wrapped__
        if not self._is_ours(current):
            return
        if above is not None:
            above.__wrapped__ = current.__wrapped__
        elif self._is_inherited:
            delattr(self._class, self._method)
        else:
            setattr(self._class, self._method, current.__wrapped__)

    @guarded
    def _imported(self, module: object) -> None:
        owner: Any = getattr(module, self._owner, None)
        # vcrpy's stand-in class, while a cassette is in use
        if getattr(owner, "__module__", "").startswith("vcr."):
            self._awaits_import = False
        elif hasattr(owner, self._method):  # a release may lack the class or the method
            self._class, self._outermost = owner, self
            self._is_inherited = self._method not in vars(owner)
            if self._is_on:
                self._wrap(owner)

    @guarded
    def _wrap(self, owner: type) -> None:
        current = next(vars(each)[self._method] for each in owner.__mro__ if self._method in vars(each))
        # Leave a mock, which is not a descriptor, alone. It sends nothing, and its test expects to find it
        # there.
        if hasattr(type(current), "__get__") and not self._is_under(current):
            # wrapt's users unwrap by taking off the outermost wrapper, so ours goes beneath theirs.
            above: Any = None
            while isinstance(current, FunctionWrapper) and self._method in vars(owner):
                above, current = current, current.__wrapped__
            if above is None:
                setattr(owner, self._method, self._around(current))
            else:
                above.__wrapped__ = self._around(current)
        self._outermost = vars(owner).get(self._method)

    def _around(self, function: Any) -> Any:
        unless = self._unless
        if unless is None or type(function) is not FunctionType:
            return FunctionWrapper(function, self._call_if_on)

        @wraps(function)
        def method(instance: Any, /, *args: Any, **kwargs: Any) -> Any:  # costs a third of wrapt's wrapper
            if unless(args[0] if args else instance):
                return function(instance, *args, **kwargs)
            return self._call_if_on(MethodType(function, instance), instance, args, kwargs)

        vars(method)[_OWN_FUNCTION] = method
        return method

    def _call_if_on(self, wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._wrapper(wrapped, instance, args, kwargs) if self._is_on else wrapped(*args, **kwargs)

    def _is_ours(self, function: Any) -> bool:
        if type(function) is FunctionType:
            # `wraps` copies the mark to others' wrappers
            return vars(function).get(_OWN_FUNCTION) is function
        wrapper = getattr(function, "_self_wrapper", None)
        return getattr(getattr(wrapper, "__self__", None), "_wrapper", None) is self._wrapper

    def _is_under(self, function: object) -> bool:
        for _ in range(_DEEPEST_CHAIN):
            if function is None or self._is_ours(function):
                break
            function = getattr(function, "__wrapped__", None)
        return self._is_ours(function)
