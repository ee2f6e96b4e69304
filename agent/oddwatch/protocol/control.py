"""What a workstation may ask of a node, and what the node answers."""

LARGEST_BUNDLE = 32 * 2**20
