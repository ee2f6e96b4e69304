"""What the workstation keeps: history, incidents, marks and bundles, for nodes and for imported files."""
