"""Other units, in ours. They end at the readers."""

DAY_S = 86_400.0
FOOT_M = 0.3048
KNOT_MPS = 1852 / 3600
