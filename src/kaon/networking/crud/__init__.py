"""What every resource gets from its declaration: routes, filters, paging, tags and replies."""
