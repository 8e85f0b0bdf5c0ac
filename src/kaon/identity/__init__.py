"""The part of Keystone's v3 API that clients need: tokens, projects, users and roles."""
