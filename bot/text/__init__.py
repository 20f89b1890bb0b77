"""Language-independent text processing: quote matching, diffs and prompt formatting."""
