"""What all APIs share: routing, policy, validation, filters, paging and errors."""
