"""Creates replays from real conversations, drafts their checks, and erases them on request."""
