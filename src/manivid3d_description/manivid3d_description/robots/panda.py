"""Franka Emika Panda, and the Franka Hand.

Names, frames, masses and ranges are those of their MuJoCo Menagerie models. The shapes are our own.
A cylinder on a joint's axis stands for the housings on both sides of that joint.
"""

from math import pi

from manivid3d_description.model import ZERO, Drive, Inertial, Joint, Link, box, cylinder, sphere

_ALONG_Y = _LEFT = (pi / 2, 0, 0)
_RIGHT = (-pi / 2, 0, 0)
_GRIP = Drive(0.0, 0.04, 0.05, 40.0, 2500.0, 60.0, 0.2)


def _big(lower: float = -2.8973, upper: float = 2.8973) -> Drive:
    return Drive(lower, upper, 2.175, 87.0, 8000.0, 280.0, 0.3)


def _small(lower: float = -2.8973, upper: float = 2.8973) -> Drive:
    return Drive(lower, upper, 2.61, 12.0, 1200.0, 40.0, 0.1)


# fmt: off
_WRIST_MOTOR = cylinder(0.0473, 0.1704, (-0.0001, 0.0359, 0), _ALONG_Y)
_FLANGE_MOTOR = cylinder(0.0429, 0.1722, (0.0872, -0.012, 0), _ALONG_Y)
_PILOT_GRIP = box((0.0744, 0.0662, 0.0266), (0.0336, 0.0335, 0.0832), (0, 0, 0.7902))

LINKS = (
    Link(
        "link0",
        None,
        Inertial(0.629769, (-0.041018, -0.00014, 0.049974),
                 (0.00315, 0.00388, 0.004285, 8.2904e-7, 0.00015, 8.2299e-6)),
        visuals=(
            box((0.169, 0.1618, 0.0092), (-0.061, 0.0001, 0.0046)),  # foot
            cylinder(0.0701, 0.0888, (-0.0081, -0.0002, 0.0444)),
            box((0.138, 0.1174, 0.0572), (-0.0576, -0.0024, 0.0286)),
            box((0.1004, 0.1004, 0.051), (-0.0713, -0.0004, 0.0664), (0, -0.6462, 0)),
        ),
    ),
    Link(
        "link1",
        Joint("joint1", "revolute", "link0", (0, 0, 0.333), drive=_big()),
        Inertial(4.970684, (0.003875, 0.002081, -0.04762),
                 (0.70337, 0.70661, 0.009117, -0.000139, 0.006772, 0.019169)),
        visuals=(
            cylinder(0.0555, 0.1314, (0, -0.0005, -0.1721)),
            cylinder(0.0481, 0.1298, (-0.0005, -0.0305, -0.0751), (0.3895, 0, 0)),
            cylinder(0.0556, 0.1628, (0.0001, 0.0024, -0.0005), _ALONG_Y),  # shoulder
            sphere(0.0528, (0, -0.0784, -0.0003)),
        ),
    ),
    Link(
        "link2",
        Joint("joint2", "revolute", "link1", ZERO, _RIGHT, drive=_big(-1.7628, 1.7628)),
        Inertial(0.646926, (-0.003141, -0.02872, 0.003495),
                 (0.007962, 0.02811, 0.025995, -0.003925, 0.010254, 0.000704)),
        visuals=(
            sphere(0.0539, (-0.0002, -0.0014, 0.0768)),
            cylinder(0.0484, 0.1372, (-0.0004, -0.0759, 0.0288), (-1.1542, 0, 0)),
            cylinder(0.0542, 0.159, (-0.0002, -0.1879, 0.0002), _ALONG_Y),
        ),
    ),
    Link(
        "link3",
        Joint("joint3", "revolute", "link2", (0, -0.316, 0), _LEFT, drive=_big()),
        Inertial(3.228604, (0.027518, 0.039252, -0.066502),
                 (0.037242, 0.036155, 0.01083, -0.004761, -0.011396, -0.012805)),
        visuals=(
            cylinder(0.0405, 0.1178, (0.0262, 0.0147, -0.0408), (-0.4603, 1.1522, 0)),
            cylinder(0.0541, 0.1534, (0.0817, 0.0027, -0.0009), _ALONG_Y),  # elbow
            sphere(0.0532, (0.082, 0.0599, -0.0004)),
        ),
    ),
    Link(
        "link4",
        Joint("joint4", "revolute", "link3", (0.0825, 0, 0), _LEFT, drive=_big(-3.0718, -0.0698)),
        Inertial(3.587895, (-0.05317, 0.104419, 0.027454),
                 (0.025853, 0.019552, 0.028323, 0.007796, -0.001332, 0.008641)),
        visuals=(
            sphere(0.0552, (-0.0022, 0.0025, 0.0583)),
            cylinder(0.0408, 0.1178, (-0.052, 0.0382, 0.0157), (1.0676, 0, 1.1179)),
            cylinder(0.0537, 0.144, (-0.0818, 0.1164, 0.0002), _ALONG_Y),
        ),
    ),
    Link(
        "link5",
        Joint("joint5", "revolute", "link4", (-0.0825, 0.384, 0), _RIGHT, drive=_small()),
        Inertial(1.225946, (-0.011953, 0.041065, -0.038437),
                 (0.035549, 0.029474, 0.008627, -0.002117, -0.004037, 0.000229)),
        visuals=(
            cylinder(0.0399, 0.0858, (-0.0004, 0.0327, -0.1929), (-1.1066, 0, 0)),
            box((0.06, 0.0346, 0.1756), (0.0001, 0.0851, -0.1098), (-0.1867, 0, 0)),
            _WRIST_MOTOR,
        ),
        collisions=(_WRIST_MOTOR,),
    ),
    Link(
        "link6",
        Joint("joint6", "revolute", "link5", ZERO, _LEFT, drive=_small(-0.0175, 3.7525)),
        Inertial(1.666555, (0.060149, -0.014117, -0.010517),
                 (0.001964, 0.004354, 0.005433, 0.000109, -0.001158, 0.000341)),
        visuals=(
            box((0.0906, 0.0952, 0.0556), (0.0471, 0.0125, 0.0119), (0, 0, 0.2656)),
            _FLANGE_MOTOR,
        ),
        collisions=(_FLANGE_MOTOR,),
    ),
    Link(
        "link7",
        Joint("joint7", "revolute", "link6", (0.088, 0, 0), _LEFT, drive=_small()),
        Inertial(0.735522, (0.010517, -0.004252, 0.061597),
                 (0.012516, 0.010027, 0.004815, -0.000428, -0.001196, -0.000741)),
        visuals=(
            _PILOT_GRIP,
            cylinder(0.0318, 0.0132, (0.0003, 0.0003, 0.0995)),
        ),
        collisions=(_PILOT_GRIP,),
    ),
    Link("flange", Joint("flange_joint", "fixed", "link7", (0, 0, 0.107), (0, 0, 3 * pi / 4))),
)

# A finger's pad faces -y at y = 0.
_FINGER_INERTIAL = Inertial(0.015, ZERO, (2.375e-6, 2.375e-6, 7.5e-7, 0, 0, 0))
_FINGER_VISUALS = (
    box((0.0196, 0.0096, 0.0506), (0, 0.0173, 0.022), (0.3334, 0, 0)),
    box((0.017, 0.0142, 0.0174), (0, 0.0075, 0.0446)),
)
_PAD = box((0.0176, 0.0146, 0.0468), (0, 0.0073, 0.0305))

HAND = (
    Link(
        "hand",
        None,
        Inertial(0.73, (-0.01, 0, 0.03), (0.001, 0.0025, 0.0017, 0, 0, 0)),
        visuals=(
            box((0.038, 0.1936, 0.0684), (-0.0001, -0.0002, 0.0289)),
            cylinder(0.0314, 0.0098, (-0.0001, -0.0002, 0.0041)),  # coupling
            box((0.008, 0.0564, 0.034), (-0.0001, -0.0725, -0.0063)),  # plug
        ),
        collisions=(box((0.046, 0.2, 0.074), (0, 0, 0.029)),),
    ),
    Link(
        "left_finger",
        Joint("finger_joint1", "prismatic", "hand", (0, 0, 0.0584), ZERO, (0, 1, 0), _GRIP),
        _FINGER_INERTIAL,
        visuals=_FINGER_VISUALS,
        collisions=(_PAD,),
    ),
    Link(
        "right_finger",
        Joint("finger_joint2", "prismatic", "hand", (0, 0, 0.0584), (0, 0, pi), (0, 1, 0), _GRIP,
              mimic="finger_joint1"),
        _FINGER_INERTIAL,
        visuals=_FINGER_VISUALS,
        collisions=(_PAD,),
    ),
)
"""The maker mounts it on `flange` with half a turn about z."""
# fmt: on
