"""Starting and executing runs, and reporting and comparing their results."""
