"""A mistake from the catalogue, put into a model or its loss."""

from numformer.core import Layer, named_layers
from numformer.exercises.catalogue import CATALOGUE, Entry
from numformer.explorer.passes import LOSS
from numformer.support.errors import InputError
from numformer.support.tracebacks import describe_in_layer
from numformer.swap import swap_layers

EVERYWHERE = "everywhere"


def places_for(entry: Entry, model: Layer, loss: Layer) -> dict[str, Layer]:
    """The catalogue's residual blocks were written for one input, and would fail on the memory."""
    return {
        path: layer
        for path, layer in [*named_layers(model), (LOSS, loss)]
        if type(layer) is entry.component and not path.endswith("cross_attention")
    }


def plant(mistake: str, place: str, model: Layer, loss: Layer) -> list[str]:
    """Returns the paths at which it now stands."""
    if mistake not in CATALOGUE:
        raise InputError(f"the catalogue has no mistake {mistake!r}")
    entry = CATALOGUE[mistake]
    places = places_for(entry, model, loss)
    planted = [path for path in places if place in (path, EVERYWHERE)]
    if not planted:
        raise InputError(f"the mistake {mistake} does not fit at {place!r}")
    for path in planted:
        swap_layers(places[path], entry.component, entry.layer_class)
    return planted


def described(stage: str, error: Exception) -> str:
    """Of a loud mistake."""
    head, *place = describe_in_layer(stage, error).split("\n")
    return "\n".join([head, *(line.rpartition("site-packages/")[2] for line in place)])
