"""Stored steps, and the game segments cut from them."""
