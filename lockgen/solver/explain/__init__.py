"""Saying why: failures and their fixes, versions held back, and the rules that had an effect."""
