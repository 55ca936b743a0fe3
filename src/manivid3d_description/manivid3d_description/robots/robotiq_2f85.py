"""Robotiq 2F-85: open at 0, shut at 0.8.

Names, frames and masses are those of its MuJoCo Menagerie model, except that `base_mount` has its
origin on the flange, 7 mm behind that model's. The shapes are our own.

A tree has no loops, so each finger is an exact parallelogram whose joints copy one driver. The
reference's linkage is not quite one: its pads lean inwards by 2° as they shut.
"""

from math import pi

from manivid3d_description.model import ZERO, Drive, Inertial, Joint, Link, Vector, box, cylinder

_DRIVER = "right_driver_joint"
_DRIVE = Drive(0.0, 0.8, 1.35, 4.0, 60.0, 2.0, 0.005)


def _hinge(name: str, parent: str, xyz: Vector, yaw: float = 0.0, sense: int = 1) -> Joint:
    mimic = None if name == _DRIVER else _DRIVER
    return Joint(name, "revolute", parent, xyz, (0, 0, yaw), (sense, 0, 0), _DRIVE, mimic)


# fmt: off
def _finger(side: str, sign: int, yaw: float) -> tuple[Link, ...]:
    return (
        Link(
            f"{side}_driver",
            _hinge(f"{side}_driver_joint", "base", (0, sign * 0.0306011, 0.054904), yaw),
            Inertial(0.00899563, (0, 0.01775, 0.001073),
                     (1.724e-6, 3.286e-7, 1.602e-6, 0, 0, -9.2e-8)),
            visuals=(box((0.0104, 0.0322, 0.0164), (0.0001, 0.0222, 0.0014)),),
        ),
        Link(
            f"{side}_coupler",
            Joint(f"{side}_coupler_joint", "fixed", f"{side}_driver", (0, 0.0315, -0.0041)),
            Inertial(0.0140974, (0, 0.003012, 0.02322),
                     (3.522e-6, 4.108e-6, 9.423e-7, 0, 0, -4.18e-7)),
            visuals=(box((0.0248, 0.0108, 0.0572), (0.0002, 0.0028, 0.0231), (-0.1328, 0, 0)),),
        ),
        Link(
            f"{side}_spring_link",
            _hinge(f"{side}_spring_link_joint", "base", (0, sign * 0.0132, 0.0609), yaw),
            Inertial(0.0221642, (0, 0.01816, 0.02127),
                     (6.717e-6, 6.299e-6, 5.309e-6, 0, 0, -3.13e-6)),
            visuals=(box((0.0324, 0.0096, 0.0662), (0.0001, 0.0173, 0.0202), (-0.7012, 0, 0)),),
        ),
        Link(
            f"{side}_pin",  # the follower turns about this point, not about its own origin
            _hinge(f"{side}_follower_joint", f"{side}_spring_link", (0, 0.037, 0.044), sense=-1),
            Inertial(0.0001, ZERO, (1e-8, 1e-8, 1e-8, 0, 0, 0)),
        ),
        Link(
            f"{side}_follower",  # midway between where the reference has it open and shut
            Joint(f"{side}_pin_joint", "fixed", f"{side}_pin", (0, 0.0181, -0.00625)),
            Inertial(0.0125222, (0, -0.01105, 0.01248),
                     (2.674e-6, 2.261e-6, 7.964e-7, 0, 0, 5.68e-7)),
            visuals=(box((0.0146, 0.0298, 0.0128), (0, -0.0086, 0.0032), (-0.481, 0, 0)),),
            collisions=(box((0.015, 0.007, 0.0435), (0, -0.0155, 0.0225)),),
        ),
        Link(
            f"{side}_pad",  # it faces -y at y = -0.0066
            Joint(f"{side}_pad_joint", "fixed", f"{side}_follower", (0, -0.019, 0.01327)),
            Inertial(0.0035, (0, -0.0025, 0.0185), (3.646e-7, 4.74e-7, 1.24e-7, 0, 0, 0)),
            visuals=(box((0.0182, 0.0126, 0.0358), (0, -0.0011, 0.0167)),),
            collisions=(box((0.022, 0.0066, 0.0375), (0, -0.0033, 0.01875)),),
        ),
        Link(
            f"{side}_silicone_pad",
            Joint(f"{side}_silicone_pad_joint", "fixed", f"{side}_pad"),
            Inertial(0.0013028, (0, -0.0058, 0.01852), (1.495e-7, 2.008e-7, 5.18e-8, 0, 0, 0)),
        ),
    )


LINKS = (
    Link(
        "base_mount",
        None,
        Inertial(0.15, (-0.000361, 8.5e-5, 0.006941),
                 (5.217e-5, 5.36e-5, 0.0001023, -2.1e-9, -1.43e-7, 1.3e-9)),
    ),
    Link(
        "base",
        Joint("base_joint", "fixed", "base_mount", (0, 0, 0.0108), (0, 0, -pi / 2)),
        Inertial(0.777441, (0, -2.7e-5, 0.03547),
                 (0.0002603, 0.0002254, 0.0001527, 0, 0, -2.22e-7)),
        visuals=(
            cylinder(0.0373, 0.0436, (-0.0002, -0.0003, 0.0138)),
            box((0.022, 0.0746, 0.0412), (0.0001, 0.0002, 0.0496)),
            box((0.0212, 0.0538, 0.0236), (0.0002, -0.0001, 0.077)),
        ),
        collisions=(cylinder(0.0375, 0.1, (0, 0, 0.0392)),),
    ),
    *_finger("right", 1, 0.0),
    *_finger("left", -1, pi),
)
# fmt: on
