"""The web console: server-rendered pages, their forms and their static files."""
