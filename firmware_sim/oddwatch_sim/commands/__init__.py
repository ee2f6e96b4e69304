"""One module for each command of `oddwatch-sim`."""
