"""The work done once for all members: from numbers and weights to bins and fixed-point weights."""
