"""Finds files in a publisher's or a user's folders and archives."""
