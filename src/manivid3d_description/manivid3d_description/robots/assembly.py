"""Joining parts, such as an arm and a hand, into one tree of links."""

from dataclasses import replace

from manivid3d_description.model import ZERO, Joint, Link, Vector


def prefixed(links: tuple[Link, ...], prefix: str) -> tuple[Link, ...]:
    """A part with `prefix` before the name of each link and joint."""

    def renamed(joint: Joint) -> Joint:
        mimic = joint.mimic and prefix + joint.mimic
        return replace(joint, name=prefix + joint.name, parent=prefix + joint.parent, mimic=mimic)

    return tuple(
        replace(link, name=prefix + link.name, joint=link.joint and renamed(link.joint))
        for link in links
    )


def mount(
    links: tuple[Link, ...], parent: str, xyz: Vector = ZERO, rpy: Vector = ZERO, prefix: str = ""
) -> tuple[Link, ...]:
    """A part with its root fixed to the link `parent`, whose name takes no prefix."""
    root, *rest = prefixed(links, prefix)
    return replace(root, joint=Joint(f"{root.name}_joint", "fixed", parent, xyz, rpy)), *rest
