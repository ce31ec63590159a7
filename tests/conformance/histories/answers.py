"""The right undos of a change: what later work did in sum, replayed by identity on the document before the change.

There can be several, since the order of two inserts at one spot is open. There can be none, as when later work would
be lost with its parent: then only a conflict is right.
"""

from itertools import combinations, product

from conformance.histories.document import ROOT, ancestors, subtree


def right_undos(before, after, now):
    must, may = _taken_over(before, after, now)
    for size in range(len(may) + 1):
        for chosen in combinations(may, size):
            kept = {each for top in (*must, *chosen) for each in subtree(now, top)}
            yield from _arranged(_replayed(before, after, now, kept), before, after, now, kept)


def _taken_over(before, after, now):
    """The nodes that must stay whole as they are now, and those that may, since later work made them its own."""
    must, may = set(), set()
    for each, node in now.items():
        then = after.get(each)
        if then is None:
            if each in before and node.children and node.parent in after:
                may.add(each)  # it was put back, perhaps without some of what it held
        elif each not in before:
            made = [each, *(above for above in ancestors(now, each) if above in after and above not in before)]
            edited = (node.words, node.off) != (then.words, then.off) or node.comment not in (then.comment, None)
            if edited or not set(node.children) <= set(then.children):
                must.update(made)
            elif (node.parent, node.comment) != (then.parent, then.comment):
                may.add(each)
        elif node.off and not then.off and any(after[x] != before.get(x) for x in subtree(after, each)):
            may.add(each)
        elif then.parent != (home := before[each].parent) and (
            is_reordered(after, now, then.parent) or (home in after and home not in now)
        ):
            may.add(each)  # the change moved it here, and it was moved again or has nowhere to return to
    return must, sorted(may)


def _fields(node):
    return (*node.words, node.comment, node.off)


def _replayed(before, after, now, kept):
    nodes = {}
    for each in {**before, **now}:
        was, then, node = before.get(each), after.get(each), now.get(each)
        if each in kept:
            nodes[each] = node
        elif node and not then:
            nodes[each] = node._replace(parent=_parent_of_newcomer(each, before, after, now))
        elif was and node:
            sides = [(*_fields(side), side.parent) for side in (was, then, node)]
            *words, comment, off, parent = (a if b == c else c for a, b, c in zip(*sides, strict=True))
            nodes[each] = node._replace(words=tuple(words), comment=comment, off=off, parent=parent)
        elif was and not _was_deleted(each, before, after, now):
            nodes[each] = was._replace(parent=_parent_on_return(each, before, after, now))
    return nodes


def _parent_on_return(identity, before, after, now):
    """A node that comes back goes with its neighbours: out of a block that was opened, into one put around them."""
    parent = before[identity].parent
    front, back = _homes_of_neighbours(identity, before, now)
    if before[parent].kind.wraps and parent in after and parent not in now and before[parent].parent in (front, back):
        return before[parent].parent
    return front if front == back and _is_block_within(front, parent, now, after) else parent


def _parent_of_newcomer(identity, before, after, now):
    """A later statement between two that return to their block goes with them."""
    parent = now[identity].parent
    front, back = _homes_of_neighbours(identity, now, before)
    return front if front == back and _is_block_within(front, parent, before, after) else parent


def _homes_of_neighbours(identity, side, other):
    """The parents that the nearest siblings in front and behind have in the other version."""
    siblings = side[side[identity].parent].children
    at = siblings.index(identity)
    runs = reversed(siblings[:at]), siblings[at + 1 :]
    opened = ([x for each in run for x in (subtree(side, each) if side[each].kind.wraps else [each])] for run in runs)
    return [next((other[each].parent for each in run if each in other), None) for run in opened]


def _is_block_within(block, parent, side, after):
    return block in side and block not in after and side[block].kind.repeats and parent in ancestors(side, block)


def _was_deleted(identity, before, after, now):
    """Whether later work deleted this node, other than with a parent into which only the change had put it."""
    if identity not in after:
        return False
    parent = after[identity].parent
    if parent in now:
        return True
    if parent not in before:
        return after[parent].kind.wraps and after[parent].parent == before[identity].parent
    return parent == before[identity].parent and _was_deleted(parent, before, after, now)


def _arranged(nodes, before, after, now, kept):
    below = {}
    for each, node in nodes.items():
        below.setdefault(node.parent, []).append(each)
    reached = [ROOT]
    for each in reached:
        reached.extend(below.get(each, ()))
    if any(each not in reached and (each not in after or nodes[each].parent in nodes) for each in nodes if each in now):
        return  # later work would be lost with its parent
    orders = [
        [now[each].children] if each in kept else _orders(each, below.get(each), nodes, before, after, now)
        for each in reached
    ]
    for choice in product(*orders):
        yield {each: nodes[each]._replace(children=order) for each, order in zip(reached, choice, strict=True)}


def is_reordered(old, new, parent):
    return parent in old and parent in new and _differ_in_order(old[parent].children, new[parent].children)


def _differ_in_order(one, other):
    return [each for each in one if each in other] != [each for each in other if each in one]


def _orders(parent, members, nodes, before, after, now):
    """The side that reordered the children gives their order. The other side's own go beside a neighbour they had."""
    if not members:
        return [()]
    was, then, is_now = (_order_in(side, parent, members, nodes) for side in (before, after, now))
    if not (_differ_in_order(was, then) or is_reordered(before, after, parent)):
        return _filled(is_now, was, members)
    if _differ_in_order(then, is_now):
        return _filled(was, is_now, members) + _filled(is_now, was, members)
    # A later node may belong with a neighbour that is gone, and then has no known place.
    lost_a_neighbour = parent in after and not set(after[parent].children) <= set(members)
    live = [each for each in was if not nodes[each].off]  # what is commented out may stay where it is
    return [order for fixed in (was, live) for order in _filled(fixed, [] if lost_a_neighbour else is_now, members)]


def _filled(fixed, guide, members):
    orders = [tuple(fixed)]
    for each in dict.fromkeys([*guide, *members]):
        if each not in fixed:
            place = _beside_a_neighbour if each in guide else _anywhere
            orders = [placed for order in orders for placed in place(each, order, guide)]
    return orders


def _order_in(side, parent, members, nodes):
    """The order of `members` in one version, which may lack a block around some of them, or have one more."""
    while parent not in side and parent in nodes and nodes[parent].kind.wraps:
        parent = nodes[parent].parent
    order, waiting = {}, list(side[parent].children) if parent in side else []
    while waiting:
        each = waiting.pop(0)
        if each not in nodes:
            waiting[:0] = side[each].children
        elif each in members:
            order[each] = None
        elif (block := nodes[each].parent) in members and block not in side and nodes[block].kind.wraps:
            order[block] = None
    return list(order)


def _anywhere(identity, order, guide):
    return [(*order[:at], identity, *order[at:]) for at in range(len(order) + 1)]


def _beside_a_neighbour(identity, order, guide):
    def neighbours(sequence):
        shared = [None, *(each for each in sequence if each == identity or (each in guide and each in order)), None]
        at = shared.index(identity)
        return shared[at - 1], shared[at + 1]

    front, back = neighbours(guide)
    for placed in _anywhere(identity, order, guide):
        found = neighbours(placed)
        if found[0] == front or found[1] == back:
            yield placed
