# Snakemake always loads this profile, also beside profiles/slurm.
cores: all
keep-going: true # one failing job stops no other
rerun-incomplete: true
rerun-triggers: [mtime] # keys decide what runs, not Snakemake's record of code and parameters
scheduler: greedy
