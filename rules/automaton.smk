# The other stages' rules are this one with another output. A rule for one file names its job
# by the file's key. A chunk declares only a receipt, since Snakemake deletes a failed job's
# outputs; update() keeps it from deleting a file that another study has just made.


rule automaton:
    input:
        wiring.inputs,
    output:
        update(wiring.store_file("automaton")),
    log:
        wiring.log(),
    conda:
        wiring.environment()
    resources:
        mem_mb=wiring.megabytes,
        runtime=wiring.minutes,
    params:
        worker=wiring.worker,
    shell:
        "{params.worker} {wildcards.job}"


use rule automaton as automaton_chunk with:
    output:
        wiring.receipt("automaton"),
