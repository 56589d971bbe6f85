use rule automaton as dataset with:
    output:
        update(wiring.store_file("dataset")),


use rule dataset as dataset_chunk with:
    output:
        wiring.receipt("dataset"),
