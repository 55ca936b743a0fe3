"""The methods that ManiVID-3D is compared with. Nothing on the main path imports this package."""
