"""The console's page handlers, one module per feature. Each adds its routes to `page_request.ROUTES`."""
