"""The ops: one folder for each family, and the machinery that they share.

arrays -> Call -> Problem -> Choice (cached) -> launch (cached)
"""
