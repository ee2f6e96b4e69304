"""The `oddwatch-export` command."""

import click

from oddwatch.commands.group import Commands

SUMMARIES = {
    "ui": "Open the workbench in a browser.",
    "train": "Tune and train on history, and write a bundle.",
    "evaluate": "Score the alerts on recordings against their labels.",
    "keygen": "Make a signing key and print its public half.",
    "nodes": "List the nodes on a broker.",
    "pull": "Copy a node's new history into the workspace.",
    "push": "Send a bundle to nodes.",
    "rollback": "Return a node to its previous bundle.",
    "serve": "Answer nodes' retraining requests, unattended.",
    "benchmark": "Reproduce the published figures.",
}

EXAMPLES = """\b
Examples:
  oddwatch-export train history.csv -o site.bundle
  oddwatch-export keygen site.key
  oddwatch-export push site.bundle --broker mqtt://localhost --node cellar-pi --key site.key
"""

main = click.version_option(package_name="oddwatch")(
    Commands(
        "oddwatch_export.commands",
        SUMMARIES,
        help="Train models on sensors' history and push them to oddwatch nodes.",
        epilog=EXAMPLES,
    )
)
