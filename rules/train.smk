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
    priority: 1  # on a workstation these hold the GPUs, and must not wait for a core


# Learners that would leave a GPU idle, such as the spectral one.
use rule automaton as train_cpu_chunk with:
    output:
        wiring.receipt("train_cpu"),
