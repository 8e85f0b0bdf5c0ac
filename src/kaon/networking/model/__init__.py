"""What is stored: each thing's frozen type and table, its draft and patch, and batch loaders."""
