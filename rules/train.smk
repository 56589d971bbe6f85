use rule automaton as train with:
    output:
        update(wiring.store_file("train")),
    conda:
        wiring.environment(training=True)
    resources:
        mem_mb=wiring.training_megabytes,
        runtime=wiring.minutes,


use rule train as train_chunk with:
    output:
        wiring.receipt("train"),


# Learners that would leave a GPU idle, such as the spectral one.
use rule automaton as train_cpu_chunk with:
    output:
        wiring.receipt("train_cpu"),
