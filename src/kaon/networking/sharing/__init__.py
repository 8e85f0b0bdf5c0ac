"""RBAC policies, which open an object to other projects."""
