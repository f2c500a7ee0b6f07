"""Seeded stories of batch Jobs, to be told to a worker directly and through Davit. See docs/development.md."""
