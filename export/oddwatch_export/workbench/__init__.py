"""The workbench: pages in the browser over the functions that the commands call."""
