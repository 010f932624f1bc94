"""Geometry of depth frames: the HHA encoding, and crops around a posed object."""
