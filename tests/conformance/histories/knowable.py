"""Which histories are fair to ask about.

An undo sees three texts, and any three texts have many histories. Where two of them are equally plain and their right
undos differ, both stay in the model, so that only a conflict passes. A history is kept out only where the texts have a
plainer reading, which any person would take. These rules say when, and never look at an undo's result.
"""

from collections import Counter

from conformance.histories.answers import is_reordered
from conformance.histories.document import ROOT, content, subtree
from rapidfuzz.distance import LCSseq

# A container that goes, and one that comes with so many of the same nodes inside, are one container to any reader.
SAME_CONTAINER = 3


def is_knowable(before, after, now):
    return (
        reads_as_it_happened(before, after)
        and reads_as_it_happened(after, now)
        and not seems_put_back(before, after, now)
        and not seems_taken_out(before, after, now)
        and not comment_seems_kept(before, now)
        and not rests_on_an_unwritten_parent(before, after, now)
        and not came_back_unrecognisable(before, after, now)
        and not seems_edited_in_place(before, after, now)
        and not seems_dumped(before, after, now)
        and not respells_a_comment(before, after, now)
        and not rearranged_twice(before, after, now)
    )


def reads_as_it_happened(old, new):
    return not (
        any(siblings_match_better(old, new, each) for each in old if each in new and old[each].children)
        or seems_moved(old, new)
        or any(seems_replaced(old, new, each) for each in old if each in new)
        or comment_seems_kept(old, new)
    )


def siblings_match_better(old, new, parent):
    """What goes from a parent and comes again is one node: a key by its name, and a statement by its text.

    And where siblings repeat, nobody assumes more edits than the shortest diff shows.
    """
    views = [_label, _words, content] if old[parent].kind.repeats else [_label]
    for view in views:
        seen = [[view(side, each) for each in side[parent].children] for side in (old, new)]
        if seen[0] == seen[1] and old[parent].children == new[parent].children:
            continue
        true = [
            list(zip(side[parent].children, shown, strict=True)) for side, shown in zip((old, new), seen, strict=True)
        ]
        if _in_order(*seen) > _in_order(*true):
            return True
        if (view is not _label or not old[parent].kind.repeats) and _in_common(*seen) > _in_common(*true):
            return True
    return False


def seems_moved(old, new):
    """Whether a node left, and another came that any reader would take for it, renamed, moved or wrapped."""
    left = [each for each in old if _has_left(old, new, each)]
    came = [each for each in new if _has_left(new, old, each)]
    for one, other in ((one, other) for one in left for other in came if one != other):
        was, now = old[one], new[other]
        if was.kind.holds and now.kind.holds and not (was.kind.record and was.label != now.label):
            inside = [[_words(side, each) for each in subtree(side, top)] for side, top in ((old, one), (new, other))]
            needed = SAME_CONTAINER - (was.label == now.label)
            if (one not in new or other not in old) and _in_common(inside[0][1:], inside[1][1:]) >= needed:
                return True
        if was.words == now.words and (
            was.kind.sentence
            or (now.parent not in old and new[now.parent].parent == was.parent)
            or (was.parent not in new and old[was.parent].parent == now.parent)
        ):
            return True
    return False


def moves_a_copy(old, new):
    """One entry that takes a node from a parent that stays, and adds its exact copy to another, has moved it."""
    went = {content(old, each) for each, node in old.items() if each not in new and node.parent in new}
    return any(content(new, each) in went for each in new if each not in old)


def seems_replaced(old, new, identity):
    """A line of which two of name, values and place have changed is another line to any reader."""
    was, now = old[identity], new[identity]
    if was.kind.holds or was.words == now.words:
        return False
    if was.label == now.label:
        return was.parent != now.parent and not was.kind.sentence
    moved = was.parent != now.parent or is_reordered(old, new, was.parent)
    return moved or all(one != other for one, other in zip(was.words, now.words, strict=True))


def comment_seems_kept(old, new):
    """A comment that goes from one node and comes to another is one comment."""
    true = [[(each, node.comment) for each, node in side.items() if node.comment] for side in (old, new)]
    return _in_common(*([comment for _, comment in side] for side in true)) > _in_common(*true)


def seems_put_back(before, after, now):
    """Whether later work added a node that any reader would take for one that the change removed or rewrote.

    In code that needs the same place. The edit `put_back` makes these cases, with the identity that they seem to have.
    """
    for parent in before.keys() & after.keys() & now.keys():
        was, then, is_now = (side[parent].children for side in (before, after, now))
        removed = {
            before[each].label
            for each in was
            if each not in is_now and (each not in then or after[each].words != before[each].words)
        }
        if removed & {now[each].label for each in is_now if each not in was or _has_left(before, now, each)}:
            seen = [before[each].label for each in was], [now[each].label for each in is_now]
            kind = before[parent].kind
            if not kind.repeats or kind.values or _in_order(*seen) > _in_order(was, is_now):
                return True
    return False


def seems_taken_out(before, after, now):
    """Whether later work deleted the twin of a node that the change added. Any reader takes it for the added one."""
    for parent in before.keys() & after.keys() & now.keys():
        was, then, is_now = (side[parent].children for side in (before, after, now))
        deleted = {before[each].words for each in was if each in then and each not in is_now}
        if deleted & {now[each].words for each in is_now if each in then and each not in was}:
            seen = [before[each].words for each in was], [now[each].words for each in is_now]
            if _in_order(*seen) > _in_order(was, is_now):
                return True
    return False


def rests_on_an_unwritten_parent(before, after, now):
    """A parent that has no line of its own is never seen to be made, moved or taken away: only its children are."""
    for each, node in after.items():
        if not node.kind.unwritten:
            continue
        was, is_now = before.get(each), now.get(each)
        if not was and is_now and not set(is_now.children) <= set(node.children):
            return True
        if was and is_now and not set(is_now.children) - (set(node.children) - set(was.children)):
            return True  # the undo leaves it empty, and then it has no text
        if was and is_now and was.parent != node.parent and set(is_now.children) != set(node.children):
            return True
        gone = not is_now or (is_now.off, is_now.parent) != (node.off, node.parent)
        if was and gone and not set(was.children) <= set(node.children):
            return True
    return False


def respells_a_comment(before, after, now):
    """What later work commented out is text by now. Taking back a reformat does not write it in the old style."""
    return before[ROOT].words != after[ROOT].words and any(node.off for node in now.values())


def came_back_unrecognisable(before, after, now):
    """A node put back and then renamed, moved or commented out is a new one to any reader. A wrapped one is not."""
    for each in before.keys() & now.keys() - after.keys():
        parent = now[each].parent
        if parent not in before and now[parent].kind.wraps and now[parent].kind.repeats:
            parent = now[parent].parent
        if (parent, now[each].label, now[each].off) != (before[each].parent, before[each].label, before[each].off):
            return True
        if now[parent].kind.repeats and is_reordered(before, now, parent):
            return True
    return False


def seems_edited_in_place(before, after, now):
    """Whether the change put one node where another stood, and later work only moved or annotated the new one.

    No value then passes from one to the other, and any reader puts the old text where the new one stands now.
    """
    for each, node in after.items():
        if each in before or each not in now or node.parent not in before or now[each].words != node.words:
            continue
        was, then = before[node.parent].children, after[node.parent].children
        if any(old not in after and _gap(old, was, then) == _gap(each, then, was) for old in was) and (
            (now[each].parent, now[each].comment) != (node.parent, node.comment)
            or is_reordered(after, now, node.parent)
        ):
            return True
    return False


def rearranged_twice(before, after, now):
    """Two reorders of one list have no one sum, since the text does not tell which of two swapped nodes moved.

    Nor is it known which block is the outer one, if later work moves what the change took out of a block.
    """
    return any(is_reordered(before, after, each) and is_reordered(after, now, each) for each in after) or any(
        now[each].parent != after[each].parent or is_reordered(after, now, after[each].parent)
        for each, node in before.items()
        if each in after and each in now and node.parent is not None and node.parent not in after
    )


def seems_dumped(before, after, now):
    """Whether the change swapped a comment for another, and no comment at all is left.

    That is what two writes by a program that drops comments look like, and there the person's comment must return.
    """
    swapped = any(
        node.comment and after[each].comment not in (None, node.comment)
        for each, node in before.items()
        if each in after and each in now
    )
    return swapped and not any(node.comment for node in now.values())


def _gap(identity, siblings, others):
    return sum(each in others for each in siblings[: siblings.index(identity)])


def _has_left(old, new, identity):
    node = old[identity]
    return identity not in new or (new[identity].parent, new[identity].label) != (node.parent, node.label)


def _label(document, identity):
    return document[identity].label


def _words(document, identity):
    return document[identity].words


def _in_common(one, other):
    return (Counter(one) & Counter(other)).total()


def _in_order(one, other):
    numbers = {}
    return LCSseq.similarity(*([numbers.setdefault(each, len(numbers)) for each in side] for side in (one, other)))
