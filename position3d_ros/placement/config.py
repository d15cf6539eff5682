"""These are the thresholds of placement."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class PlacementConfig:
    """The defaults suit a depth camera and things that one hand can lift."""

    # The map.
    cell: PositiveFloat = 0.005  # m; cells are larger where the cloud is sparser, or the map would be too wide
    max_cells: PositiveInt = 160  # along a side of the map
    max_pixels: PositiveInt = 120_000  # a larger depth image is thinned
    hole: PositiveInt = 2  # cells; a gap of up to this radius in a surface is taken to be missing depth
    stray_reach: NonNegativeFloat = 0.03  # m; points of no segment this near a lifted thing go with it

    # The thing's hidden back.
    min_elevation: PositiveFloat = 20.0  # degrees; seen from lower than this, a top does not show how deep it is
    flat_top: PositiveFloat = 0.7  # the share of a thing's width and depth that its top spans, if it is flat

    # Level surfaces.
    clearance: NonNegativeFloat = 0.008  # m, kept free around and above the thing
    headroom: NonNegativeFloat = 0.15  # m, kept free of objects above it, for the hand; a shelf's board may be lower
    roughness: PositiveFloat = 0.007  # m; a bump this high is part of a surface, and up to twice that in a noisy cloud
    max_slope: PositiveFloat = 0.12  # rise over run
    min_radius: PositiveFloat = 0.09  # m, of curvature; a rounder top carries nothing
    core: PositiveFloat = 0.6  # the share of its length and width that a thing must rest on, if the top is small
    elbow_room: NonNegativeFloat = 0.05  # m; a spot in or on a place is no better for having more room than this

    # Beside a place.
    gap: NonNegativeFloat = 0.025  # m, preferred between the thing and the place
    max_gap: PositiveFloat = 0.25  # m, or half the thing's length if that is more
    max_angle: PositiveFloat = 40.0  # degrees, by which a spot may be off the side that is asked for
    contact: PositiveFloat = 0.02  # m; how far a box's bottom may be from the surface that it stands on
    max_drop: NonNegativeFloat = 0.3  # m; beside the top of a stack that is no higher, a thing goes on the table

    # Containers.
    wall: NonNegativeFloat = 0.004  # m, the thickness of a wall
    floor: NonNegativeFloat = 0.008  # m, the thickness of a floor that is hidden
    rim: PositiveFloat = 0.012  # m, the height of the band of points that outlines an opening or a top
    min_depth: PositiveFloat = 0.008  # m, of a cavity
    flat: NonNegativeFloat = 0.03  # depth over width; a shallower hollow is a warped surface
    enclosed: NonNegativeFloat = 0.75  # the share of an opening's outline along which a rim must be seen
    lid: NonNegativeFloat = 0.15  # the share of an opening that may be filled to the rim's height
    inner_wall: PositiveFloat = 0.05  # the share of a container's points that must show its inside
    stray_area: NonNegativeFloat = 0.0012  # square metres of a cavity that flying pixels may cover
    max_rise: PositiveFloat = 0.5  # the share of a bowl's depth at which its wall may stop the base
    dish: PositiveFloat = 0.22  # depth over width; "on" a shallower container, or anything in a room, means in it
