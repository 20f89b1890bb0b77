"""Syncs Fin's content from Intercom, and drafts fixes to it."""
