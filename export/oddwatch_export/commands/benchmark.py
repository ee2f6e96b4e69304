"""`oddwatch-export benchmark`."""

from oddwatch.commands.group import Commands

SUMMARIES = {
    "nab": "Score the engine on the Numenta Anomaly Benchmark.",
    "skab": "Score the engine on the Skoltech Anomaly Benchmark.",
    "oesnn": "Reproduce the bee colony paper on NAB.",
    "vae4as": "Reproduce the VAE4AS paper.",
    "cheb_ma": "Reproduce the Cheb-MA paper on NAB.",
}

command = Commands(
    "oddwatch_export.benchmark",
    SUMMARIES,
    name="benchmark",
    help="Reproduce the published figures with oddwatch's own code, given the folder of a public data set.",
)
