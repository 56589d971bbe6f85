"""How a study's files get made: chunks, runs and workers, under Snakemake."""
