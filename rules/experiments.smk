# The spectral experiments: `snakemake random_2rnn`, `addition`, `wind` or `pautomac`.


use rule automaton as experiment with:
    output:
        update(wiring.store_file("experiment")),


rule experiment_summary:
    input:
        wiring.experiment_inputs,
    output:
        multiext(f"{wiring.experiment_folder('{name}')}/", "table.csv", "figure.png", "figure.pdf"),
    log:
        wiring.log("summary-{name}"),
    wildcard_constraints:
        name="|".join(wiring.experiment_names),
    conda:
        wiring.environment()
    resources:
        mem_mb=wiring.megabytes,
        runtime=wiring.minutes,
    params:
        worker=wiring.worker,
    shell:
        "{params.worker} summary-{wildcards.name}"


for experiment_name in wiring.experiment_names:

    rule:
        name:
            experiment_name
        input:
            expand(rules.experiment_summary.output, name=experiment_name),
