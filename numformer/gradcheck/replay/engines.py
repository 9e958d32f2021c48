"""Code on an autograd engine cannot be run as it is. These few lines make it NumPy code."""

from inspect import isfunction
from typing import Any

from numformer.gradcheck.replay.calling import parameters_of
from numformer.gradcheck.replay.held import named_globals
from numformer.support.objects import is_holder, reachable

TORCH = """\
This is PyTorch code. Wrap it so that arrays go in and out, with each weight as one more input. \
`f` is your function, such as `MyFunction.apply`:
  def forward(*arrays):
      tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
      y = f(*tensors)
      return y.detach().numpy(), (tensors, y)
  def backward(d_y, cache):
      return [d.numpy() for d in torch.autograd.grad(cache[1], cache[0], torch.tensor(d_y))]
  nf.check_function(forward, backward, x)"""
SCALARS = """\
This is an autograd engine. Check a function that builds a graph from an array. `f` is any \
expression of yours, such as `v[0] * v[1] + v[0]`:
  def loss_and_gradient(x):
      v = [Value(number) for number in x]
      loss = f(v)
      loss.backward()
      return float(loss.data), np.array([each.grad for each in v])
  nf.check_function(loss_and_gradient, np.array([0.5, -1.3, 2.0]))"""


def recipe(root: object) -> str | None:
    """For code that could not be checked: the lines to write, if it uses an engine."""
    things: list[Any] = reachable([root, named_globals(root)])
    classes = [thing if isinstance(thing, type) else type(thing) for thing in things]
    modules = [base.__module__ for cls in classes for base in cls.__mro__]
    modules += [getattr(thing, "__name__", "") for thing in things if not is_holder(thing)]
    takes_ctx = any(list(parameters_of(f))[:1] == ["ctx"] for f in things if isfunction(f))
    if takes_ctx or any(str(module).partition(".")[0] == "torch" for module in modules):
        return TORCH
    is_node = (hasattr(cls, "backward") and hasattr(cls, "__add__") for cls in classes)
    return SCALARS if any(is_node) else None
