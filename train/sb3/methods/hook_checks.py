"""Catching the mistakes in a subclass of `IPPO` that would silently train plain `IPPO`."""

import difflib
from numbers import Real

from torch import Tensor, nn

from dicegym.common.errors import InputError, invalid_value

_HOOKS = ("after_setup", "extra_loss", "after_update", "extra_agents")


def refuse_misspelt_hooks(kind: type, base: type) -> None:
    """Refuse a method whose name is nearly that of a hook which the class does not override."""
    own = {name for each in kind.__mro__[: kind.__mro__.index(base)] for name in vars(each)}
    public = [name for name in own if not name.startswith("_")]
    for hook in {*_HOOKS} - own:
        if close := difflib.get_close_matches(hook, public, 1, cutoff=0.9):
            raise InputError(f"{kind.__name__}.{close[0]} is never called: the hook is {hook}")


def checked_extra_loss(term: object, policy: nn.Module) -> Tensor | float:
    """Check that what `extra_loss` returned is one number, and can change some weights."""
    if not isinstance(term, Real | Tensor):
        raise invalid_value("the result of extra_loss", term, "a tensor of one number, or 0.0")
    if isinstance(term, Tensor) and term.numel() != 1:
        shape = tuple(term.shape)
        raise InputError(
            f"extra_loss must return one number, such as a mean, not the shape {shape}"
        )
    if isinstance(term, Tensor) and term.requires_grad:
        return term.reshape(())
    # While a run trains only the critic, the actor is frozen and its outputs have no gradients.
    if term and all(weights.requires_grad for weights in policy.parameters()):
        raise InputError(
            "the result of extra_loss has no gradients, so it would not change the training. "
            "Compute it from batch.log_probs or batch.values, without item() or detach(), or "
            "return 0.0"
        )
    return 0.0
