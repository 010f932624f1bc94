"""Runs jobs on Ray's workers. Import Ray only once `session` has set its switches."""
