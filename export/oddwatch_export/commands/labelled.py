"""The options that say where labels are, for `train` and `evaluate`."""

import click

from oddwatch.commands.options import PATH

labels_option = click.option(
    "--labels", type=PATH, metavar="FILE", help="A CSV of stretches: start, end, and optionally sensor and verdict."
)
label_column_option = click.option(
    "--label-column", metavar="NAME", help="The files' column that is not 0 during a fault."
)
