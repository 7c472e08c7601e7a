"""Explaining, replaying and checking MIOpen problems, from Python and from the command line. It names no family.

a log -> words (logs) -> flags (commands) -> calls of our ops (workloads) -> a report (explain) or a run (replay)
"""
