"""The workstation's side of the broker: see nodes, pull history, retrain, push."""
