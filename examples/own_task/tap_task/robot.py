"""The AIRBOT Play with fingers that are 3 cm longer."""

from dataclasses import replace

from manivid3d.extend import Link, box, find_robot

_LONGER = 0.03
_STOCK = find_robot("airbot-play")
(_ARM,) = _STOCK.arms
# A finger's x runs to its tip, which was at 0.0855, and its pad is at z = 0.
_TIP = box((_LONGER, 0.016, 0.006), (0.0855 + _LONGER / 2, 0, 0.003))


def _lengthened(link: Link) -> Link:
    if link.name in _ARM.fingers:
        return replace(link, visuals=(*link.visuals, _TIP), collisions=(*link.collisions, _TIP))
    if link.name == _ARM.tool and link.joint:  # the grasp point moves out with the tips
        x, y, z = link.joint.xyz
        return replace(link, joint=replace(link.joint, xyz=(x, y, z + _LONGER)))
    return link


AIRBOT_LONG = replace(
    _STOCK,
    name="airbot-long",
    links=tuple(map(_lengthened, _STOCK.links)),
    # The wrist goes no higher than before, so the tool's box is lower.
    arms=(replace(_ARM, workspace=((0.17, -0.18, 0.017), (0.43, 0.18, 0.17 - _LONGER))),),
)
