"""Universal Robots UR5e.

Names, frames, masses and ranges are those of its MuJoCo Menagerie model. The shapes are our own.
A cylinder on a joint's axis stands for the housings on both sides of that joint.
"""

from math import pi

from manivid3d_description.model import ZERO, Drive, Inertial, Joint, Link, cylinder, sphere

_ALONG_Y = (pi / 2, 0, 0)
_Y = (0, 1, 0)
_SMALL = Drive(-2 * pi, 2 * pi, pi, 28.0, 1500.0, 50.0, 0.1)


def _big(limit: float = 2 * pi) -> Drive:
    return Drive(-limit, limit, pi, 150.0, 12000.0, 420.0, 0.5)


# fmt: off
_WRIST_1 = cylinder(0.0372, 0.1552, (0.0001, 0.1262, 0.0223))
_WRIST_2 = cylinder(0.0371, 0.1514, (-0.0001, 0.0202, 0.0995), _ALONG_Y)

LINKS = (
    Link(
        "base",
        None,
        Inertial(4.0, ZERO, (0.00443333, 0.00443333, 0.0072, 0, 0, 0)),
        visuals=(
            cylinder(0.0752, 0.0286, (-0.0001, 0.0001, 0.0143)),
            cylinder(0.0667, 0.036, (0.0002, -0.0001, 0.0428)),
        ),
    ),
    Link(
        "shoulder_link",
        Joint("shoulder_pan_joint", "revolute", "base", (0, 0, 0.163), drive=_big()),
        Inertial(3.7, ZERO, (0.0102675, 0.0102675, 0.00666, 0, 0, 0)),
        visuals=(cylinder(0.0581, 0.1776, (0, 0.0009, -0.0248)),),
    ),
    Link(
        "upper_arm_link",
        Joint("shoulder_lift_joint", "revolute", "shoulder_link", (0, 0.138, 0), (0, pi / 2, 0),
              _Y, _big()),
        Inertial(8.393, (0, 0, 0.2125), (0.133886, 0.133886, 0.0151074, 0, 0, 0)),
        visuals=(
            cylinder(0.0578, 0.1998, (0.0001, -0.0362, 0.0003), _ALONG_Y),  # shoulder
            cylinder(0.0578, 0.0824, (0.0001, -0.0001, 0.0412)),
            cylinder(0.0428, 0.2686, (0, -0.0002, 0.2095)),
            cylinder(0.0577, 0.0836, (0.0002, 0, 0.3832)),
            cylinder(0.0577, 0.1644, (0.0001, -0.0181, 0.4239), _ALONG_Y),  # elbow
        ),
    ),
    Link(
        "forearm_link",
        Joint("elbow_joint", "revolute", "upper_arm_link", (0, -0.131, 0.425), ZERO, _Y,
              _big(3.1415)),
        Inertial(2.275, (0, 0, 0.196), (0.0311796, 0.0311796, 0.004095, 0, 0, 0)),
        visuals=(
            sphere(0.0553, (-0.0003, 0.0235, 0.0081)),
            cylinder(0.0479, 0.0614, (0.0002, 0.0006, 0.053)),
            cylinder(0.0375, 0.309, (0, -0.0004, 0.2372)),
            cylinder(0.0373, 0.1812, (0, 0.0353, 0.3917), _ALONG_Y),
        ),
    ),
    Link(
        "wrist_1_link",
        Joint("wrist_1_joint", "revolute", "forearm_link", (0, 0, 0.392), (0, pi / 2, 0), _Y,
              _SMALL),
        Inertial(1.219, (0, 0.127, 0), (0.0025599, 0.0025599, 0.0021942, 0, 0, 0)),
        visuals=(_WRIST_1,),
        collisions=(_WRIST_1,),
    ),
    Link(
        "wrist_2_link",
        Joint("wrist_2_joint", "revolute", "wrist_1_link", (0, 0.127, 0), drive=_SMALL),
        Inertial(1.219, (0, 0, 0.1), (0.0025599, 0.0025599, 0.0021942, 0, 0, 0)),
        visuals=(_WRIST_2,),
        collisions=(_WRIST_2,),
    ),
    Link(
        "wrist_3_link",  # the end of wrist_2_link's cylinder
        Joint("wrist_3_joint", "revolute", "wrist_2_link", (0, 0, 0.1), ZERO, _Y, _SMALL),
        Inertial(0.1889, (0, 0.0771683, 0), (9.90863e-5, 0.000132134, 9.90863e-5, 0, 0, 0)),
    ),
    Link("flange", Joint("flange_joint", "fixed", "wrist_3_link", (0, 0.1, 0), (-pi / 2, 0, 0))),
)
# fmt: on
