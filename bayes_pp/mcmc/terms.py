"""Log densities at every draw by compiled code, for data so long that compiling pays."""

from bayes_pp import graph as g
from bayes_pp.graph import Array, Node
from bayes_pp.mcmc.lowering import POINT, compiled
from bayes_pp.model.draws import Draws


def compiled_at_draws(node: Node, draws: Draws) -> Array:
    """By chain, draw and the node's own axes. Nodes that differ only in their data share one compile."""
    layout = draws.layout
    point = g.unknown(POINT, (layout.width,))
    known = {
        name: g.reshape(g.part(point, layout.places[name].start, layout.places[name].stop), variable.shape)
        for name, variable in layout.bound.unknowns.items()
    }
    code = compiled(g.substitute([node], known), layout.width, gradient=False).bind({})
    return code.map(draws.table.reshape(draws.count, -1))[0].reshape(*draws.shape, *node.shape)
