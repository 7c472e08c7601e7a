"""Explaining, replaying and checking MIOpen problems, from Python and from the command line.

a log -> words (logs) -> flags (grammar) -> calls of our ops (workloads) -> a report (explain) or a run (replay)
"""
