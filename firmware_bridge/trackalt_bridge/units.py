"""Other units in ours, which end at the readers, and the datums."""

DAY_S = 86_400.0
FOOT_M = 0.3048
KNOT_MPS = 1852 / 3600

# The WGS-84 ellipsoid.
EQUATOR_RADIUS_M = 6_378_137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3
# Aircraft cruise at whole thousands of feet of pressure altitude, and report it in steps of 25 ft.
FLIGHT_LEVEL_M, ALT_STEP_M = 304.8, 7.62
