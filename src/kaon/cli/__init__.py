"""The command line: parse arguments, call, print. Commands import their work lazily."""
