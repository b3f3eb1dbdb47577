"""One module a command, each with an `Options` dataclass and `run(options)`."""
