use rule automaton as dataset with:
    output:
        update(wiring.store_file("dataset")),


use rule dataset as dataset_chunk with:
    output:
        wiring.receipt("dataset"),


# A grammar's or a program's true distributions on the strings that its models are scored on.
use rule automaton as truth with:
    output:
        update(wiring.store_file("truth")),


use rule truth as truth_chunk with:
    output:
        wiring.receipt("truth"),
